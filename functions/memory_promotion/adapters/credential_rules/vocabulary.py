"""Words that occur in statements about a password. Any other word in a password's position is masked."""

from memory_promotion.text.claim_tokens import build_word_set

# After one of these, a token is the object of another phrase: "stored in vault2".
PHRASE_OPENERS = build_word_set(
    """in on at for of to from by with without via per into under over as than since until after before
    during about across between inside behind within through and but or so because if when while which that
    who where für seit mit bei pour depuis avec para desde con voor sinds для"""
)
FUNCTION_WORDS = PHRASE_OPENERS | build_word_set(
    """a an the this these those my your his her its our their some any each every all both no not none never
    i me you he she it we they them him us mine yours ours theirs what why how whose whatever am is are was
    were be been being do does did has have had will would shall should can cannot could may might must get
    gets got too very quite pretty so more most less least much way only also either neither here there now
    then again yet still just already always often ever else please thanks thank sorry yes yeah yep nope nah
    ok okay sure hi hello hey hmm certainly absolutely definitely cool nice perfect alright wow oops bye
    cheers mind nevermind maybe perhaps well oh btw though however instead anyway today tomorrow yesterday
    tonight soon later something anything nothing everything someone anyone nobody up down out off back one
    two three four five six seven eight nine ten twelve sixteen twenty nicht nein ja zu sehr ein eine der die
    das und ich im wie was weiß pas non oui trop très le la les un une et je dans muy el una y en que
    demasiado sé não sim muito um uma troppo il niet nee te een het inte ikke ei nie не нет да слишком
    очень"""
)
DESCRIPTIVE_WORDS = build_word_set(
    """correct incorrect secure insecure safe unsafe valid invalid known unknown set unset clear unclear
    wrong right weak weaker strong stronger good bad fine great awful terrible horrible rubbish garbage
    better best worse short shorter long longer simple easy hard difficult tough tricky complex random
    unique different similar identical equal same blank empty gone lost stolen forgotten forgot forget
    broken reset sent shown given taken written chosen kept held found left put made built hidden private
    public secret confidential personal important essential critical crucial vital key necessary mandatory
    optional sensitive insensitive specific compliant enough ready done due overdue stale current old new
    fresh temporary permanent obsolete active inactive live dead default standard common numeric
    alphanumeric plain plaintext cleartext lowercase uppercase upper lower case text string str bytes bool
    integer int varchar number value null required part below above match matches mismatch expire expires
    fail fails failure success error work works change help wait cancel skip stop try check click enter type
    use see ask contact call tap open choose submit continue idea clue remember moment second minute date
    time day days month year character characters digit digits letter letters word words symbol symbols
    least minimum maximum length problem issue pain mess missing pending working failing expiring changing
    showing coming annoying confusing checking loading ridiculous obvious useful helpful effective only
    daily weekly monthly quarterly yearly login username user email phone address name role host port url
    account database notes confirm sso saml oauth ldap ssh token certificate passkey biometric vault
    keychain bitwarden lastpass keepass n/a built-in one-off opt-in practice tbd todo abgelaufen falsch
    richtig sicher unsicher gesperrt ungültig vergessen weg kurz lang schwach expiré oublié perdu invalide
    faible incorrecta incorrecto correcta segura débil caducada incorreta errada expirada fraca scaduta
    sbagliata verlopen fout onjuist vergeten fel feil forkert неверный неправильный устарел истек истёк
    забыт geheim compliqué obligatoire obligatoria corta verplicht overkill"""
)
