"""Calibrates cosine similarity to one scale for every embedder and language.

Unrelated texts have a cosine near 0.1 with one embedder and near 0.8 with another, and an English model gives
any two Russian texts about 0.6. A text's similarity to neutral reference sentences measures that baseline.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from heapq import nlargest
from math import hypot, sumprod

type Vector = Sequence[float]

_REFERENCE_SENTENCES = (
    "The second shelf was moved a little to the left.",
    "Is the third column wider than the others?",
    "A copy of the notice hangs by the side door.",
    "Das zweite Regal wurde ein wenig nach links verschoben.",
    "Ist die dritte Spalte breiter als die anderen?",
    "La segunda estantería se movió un poco a la izquierda.",
    "¿Es la tercera columna más ancha que las demás?",
    "La deuxième étagère a été déplacée un peu vers la gauche.",
    "La terza colonna è più larga delle altre?",
    "A segunda prateleira foi movida um pouco para a esquerda.",
    "De tweede plank is een beetje naar links verschoven.",
    "Är den tredje kolumnen bredare än de andra?",
    "Druga półka została przesunięta trochę w lewo.",
    "Czy trzecia kolumna jest szersza niż pozostałe?",
    "Toista hyllyä siirrettiin hieman vasemmalle.",
    "İkinci raf biraz sola kaydırıldı.",
    "Üçüncü sütun diğerlerinden daha mı geniş?",
    "Rak kedua digeser sedikit ke kiri.",
    "Cái kệ thứ hai đã được dịch sang trái một chút.",
    "Вторую полку немного сдвинули влево.",
    "Третий столбец шире остальных?",
    "Копія оголошення висить біля бічних дверей.",
    "Το δεύτερο ράφι μετακινήθηκε λίγο προς τα αριστερά.",
    "Είναι η τρίτη στήλη πιο φαρδιά από τις άλλες;",
    "تم نقل الرف الثاني قليلا إلى اليسار.",
    "هل العمود الثالث أعرض من الأعمدة الأخرى؟",
    "המדף השני הוזז מעט שמאלה.",
    "האם העמודה השלישית רחבה מהאחרות?",
    "दूसरी अलमारी को थोड़ा बाईं ओर खिसकाया गया।",
    "क्या तीसरा स्तंभ बाकी से चौड़ा है?",
    "ชั้นวางที่สองถูกเลื่อนไปทางซ้ายเล็กน้อย",
    "คอลัมน์ที่สามกว้างกว่าคอลัมน์อื่นหรือไม่",
    "二番目の棚は少し左に動かされた。",
    "三番目の列はほかの列より広いですか？",
    "第二个架子向左移动了一点。",
    "第三列是不是比其他的更宽？",
    "두 번째 선반을 왼쪽으로 조금 옮겼다.",
    "세 번째 열이 다른 열보다 더 넓습니까?",
)
# A text may share the topic of one reference sentence, so the baseline exceeds the second highest similarity
# by at most this much.
_MAX_SIMILARITY_GAP = 0.1
_MAX_BASELINE = 0.9


def get_reference_sentences(text: str) -> list[str]:
    """Return the reference sentences in the script of `text`, or else those in Latin script."""
    sentences_by_script = _group_by_script()
    return sentences_by_script.get(_detect_script(text), sentences_by_script["LATIN"])


def compute_baseline(vector: Vector, reference_vectors: Sequence[Vector]) -> float:
    """Estimate the cosine of `vector` with its nearest unrelated text, from `reference_vectors`."""
    highest, second_highest = nlargest(2, (sumprod(vector, reference) for reference in reference_vectors))
    return min(max(min(highest, second_highest + _MAX_SIMILARITY_GAP), 0), _MAX_BASELINE)


def calibrate_similarity(cosine: float, baseline: float) -> float:
    """Rescale `cosine` so that `baseline` maps to 0 and 1 stays 1, as `memory.rank_documents` does."""
    return (cosine - baseline) / (1 - baseline)


def blend_vectors(first: Vector, second: Vector, first_weight: float) -> list[float]:
    blended = [
        first_weight * first_value + (1 - first_weight) * second_value
        for first_value, second_value in zip(first, second, strict=True)
    ]
    norm = hypot(*blended)
    return [value / norm for value in blended]


@cache
def _group_by_script() -> dict[str, list[str]]:
    sentences_by_script = defaultdict(list)
    for sentence in _REFERENCE_SENTENCES:
        sentences_by_script[_detect_script(sentence)].append(sentence)
    return dict(sentences_by_script)


def _detect_script(text: str) -> str:
    if text.isascii():
        return "LATIN"
    scripts = Counter(
        unicodedata.name(letter, "LATIN").split()[0] for letter in text[:200] if letter.isalpha()
    )
    script = scripts.most_common(1)[0][0] if scripts else "LATIN"
    return "CJK" if script.startswith(("HIRAGANA", "KATAKANA")) else script
