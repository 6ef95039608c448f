"""English words and phrases that the rule-based judge treats as equivalent.

The list is deliberately closed. The entailment model also equates "revenue" with "profit" and "merged" with
"rebased", and a wrong merge loses a fact.
"""

import re

from memory_promotion.text.claim_tokens import build_spelling_map

# Irregular past forms, except those that are spelled like the present form, such as "set" and "put".
BASE_FORM_BY_PAST_FORM = build_spelling_map(
    """be/was/were have/had do/did send/sent keep/kept buy/bought take/took/taken make/made go/went/gone
    write/wrote/written build/built hold/held pay/paid sell/sold choose/chose/chosen begin/began/begun
    give/gave/given eat/ate/eaten drive/drove/driven speak/spoke/spoken lead/led teach/taught show/shown
    run/ran"""
)

CANONICAL_SYNONYMS = build_spelling_map(
    """like/enjoy dislike/hate prefer/favour/favor need/require buy/purchase start/begin end/finish
    keep/retain/store delete/remove use/utilise/utilize live/reside allow/permit forbid/prohibit/ban
    show/display create/generate check/verify choose/pick/select help/assist fix/repair send/dispatch
    happen/occur contain/include manage/lead answer/reply/response short/brief/concise/succinct fast/quick
    quickly/rapidly big/large small/little cheap/inexpensive hard/difficult afraid/scared
    required/mandatory/compulsory child/children/kid movie/film bike/bicycle car/automobile doctor/physician
    lawyer/attorney apartment/flat company/firm photo/photograph/picture colleague/coworker mother/mum/mom
    father/dad holiday/vacation phone/telephone app/application repo/repository config/configuration
    docs/documentation database/db production/prod maximum/max favourite/favorite colour/color
    cancelled/canceled organisation/organization centre/center licence/license behaviour/behavior
    usually/normally/typically/generally often/frequently approximately/roughly every/each by/via"""
)

_DAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day|weekend|weekday|morning|evening|night"
# Applied in order, to lower-case text without articles in which "am", "is" and "are" are replaced by "be". A
# prefix such as "present:" sets a word's verb form, regardless of its suffix.
PHRASE_REWRITE_RULES = [
    (re.compile(rf"\b(?:{pattern})\b"), replacement)
    for pattern, replacement in [
        (r"^(?:please |(?:remember|note) that )+|currently|really|actually", ""),
        (r"gets? (?=\w+ed\b|sent\b|reset\b)", "be "),
        (r"be (\w{2,}ing)(?<!thing)(?= )", r"present:\1"),
        (r"go(?:es)? out(?= (?:on|at|every|each|by|daily|weekly|monthly)\b)|be sent out", "be sent"),
        (r"(sends?) out", r"\1"),
        (r"be run(?! by)", "present:run"),
        (r"(?:likes?|enjoys?) (.{1,80}) (?:best|most)$", r"prefer \1"),
        (r"(?:has|have) preference for", "prefer"),
        (r"(prefers? .{1,80}) (?:over|rather than)", r"\1 to"),
        (r"(likes?|loves?|prefers?) to (?=\w+$)", r"\1 gerund:"),
        (r"be fan of|be fond of", "like"),
        (r"would like", "want"),
        (r"(?:has|have|needs?|be required) to", "must"),
        (r"be able to", "can"),
        (
            r"(?:has|have) (?:an? )?(\w+) allergy|(?:has|have) (?:an )?allergy to (\w+)",
            r"be allergic to present:\1\2",
        ),
        (r"be compatible with", "work with"),
        (r"(?:relies|rely) on", "depend on"),
        (r"makes? use of", "use"),
        (r"takes? place|be held(?= (?:on|at|in|every)\b)", "happen"),
        (r"happens?(?= (?:on|at|every)\b)", "be"),
        (r"be (?:located|situated) (in|at)", r"be \1"),
        (r"name be|be named|be called(?= \w+$)", "be named"),
        (r"works? as", "be"),
        (r"be employed (?:by|at)|works? for(?= \w+$)", "work at"),
        (r"be in charge of", "manage"),
        (r"turned on|switched on", "enabled"),
        (r"turned off|switched off", "disabled"),
        (r"prior to", "before"),
        (r"(?:more|greater) than|above(?= [$€£\d])", "over"),
        (r"(?:less|fewer) than|below(?= [$€£\d])", "under"),
        (r"working (days?)", r"business \1"),
        (r"e mail", "email"),
        (rf"(?:on|at|in) ({_DAY})s", r"every \1"),
        (r"(hour|week|month|year|night)ly", r"every \1"),
        (r"daily", "every day"),
        (r"annually", "every year"),
        (r"(?:once )?(?:per|each|every) (sec|minute|hour|day|week|month|year)", r"every \1"),
    ]
]
