"""Secrets that the words around them on one line give away: `key value`, SQL, XML, headers, and files of fields."""

import re
from collections.abc import Iterator

from runners.teams.masking import names
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import NAME, QUOTED, VALUE, is_key_like, is_no_word, secret_at, secrets_of

_COMMENT = r"(?:(?:#++|;|//)[ \t]*+)?"
_END = r"[;,]?(?:\s++(?:#|//|\\$).*+)?$"
_WORD = rf"(?:{QUOTED}|[^\s;]++(?:;++[^\s;]++)*+)"
_STRING = rf"(?:{QUOTED})"
_SQL_STRING = rf"[EN]?{_STRING}"
_IPV6 = r"(?:[\da-f]{0,4}+:){4,7}+[\da-f]{0,4}+(?!\w)"
_SET = r"(?i:set|setenv|env|export|option|define|[a-z]++_param|\w{1,20}_header|header_up|php_\w*value)(?: -\w++)?"

# In all of these, each group without a name is a secret.
_AT_THE_START = (
    r"(?i:requirepass|masterauth|bindpw|rootpw|rootpwmoddn|auth_pass)\s++([^\s\"'=:|].*?)(?:\s[#!].*+)?$",
    rf"sentinel (?:auth-pass \S++|sentinel-pass) ({VALUE})",
    r"(?:stats auth|allow) [^\s:]++:(?![\da-f:]*+(?:/\d++)?;)(\S++)",  # HAProxy, Monit
    rf"(?:r[ow]community6?|trapcommunity|snmp-server community|authcommunity \S++)\s++({VALUE})",
    rf"(?:com2sec6?\s++\S++|trap2?sink|informsink)\s++\S++\s++({VALUE})",
    rf"createUser\s.{{1,200}}?\s(?:MD5|SHA[\d-]*+)\s++({VALUE})(?:\s++[AD]ES[\d-]*+\s++({VALUE}))?",
    rf"(?:user(?:name)?|enable|neighbor|machine|default|login|poll|server|ppp|set|ip ospf)\s(?:.{{0,200}}?\s)??"
    rf"(?:(?:insecure-|encrypted-|plaintext-)?password|secret|authentication-key)\s++(?:\d |ENC )?({_WORD})",
    rf"(?:password|key-string|(?:tacacs|radius)-server key|crypto isakmp key|pre-shared-key) (?:\d )({VALUE})",
    r"(?:AUTH|auth) (?:\S++ )?(?=\S*\d)(\S{8,}+)$",
    r'"[^"\s]++"[ \t]++("(?:""|[^"])++")(?: "")?$',  # PgBouncer's users
    rf"[\w\"'@.\\-]++\s++(?:\*|pptpd|l2tpd)\s++({VALUE})(?:\s++(?:\*|[\d./]{{7,18}}))?$",  # PPP's secrets
    r"(?i:xauth password|ipsec secret|basicauth \S++)\s++(.++)",  # vpnc, Tinyproxy
    rf"(?:MONITOR(?:\s++\S++){{3}}|CERTIDENT\s++{VALUE})\s++({VALUE})",  # Network UPS Tools
    rf'{VALUE}\s++(?:GTC|MD5|MSCHAPV2|PAX|G?PSK|PWD|TTLS-\S++)\s++("[^"]++")',  # hostapd's users
    r"user=(?P<user>[A-Za-z_][\w.@-]*+):(?!(?P=user)$)(\S++)$",  # coturn
    r"[\w.-]++:(?:1812|1645)\s++(\S++)",  # RADIUS
)
# A pair starts with a cue: what such a line holds, in lower case.
_ANYWHERE = (
    (
        "identified",
        rf"(?i:identified\s++(?:(?:with|via)\s++\S++\s++)?(?:by|as|using)\s++(?:password\s*+\(?|values\s++)?)({_SQL_STRING})"
        rf"(?:\s++(?i:replace)\s++({_SQL_STRING}))?",
    ),
    ("identified", r"IDENTIFIED BY (?!PASSWORD|RANDOM|VALUES)(\w[\w#$]*+)"),
    (
        r"password(?: for |\s?\()|crypt\(",
        rf"(?i:password\s++for\s++\S{{1,200}}+\s*+=\s*+|(?:password|crypt)\s?\(\s*+)({_SQL_STRING})",
    ),
    (": (?:psk|eap|xauth|ntlm)", rf":\s++(?:PSK|EAP|XAUTH|NTLM)\s++({VALUE})"),  # IPsec
    ("secret", rf"(?<![\w-])secret\s++({QUOTED});"),  # BIND
    ('"auth"', rf"(?i:\"auth\") (?:\"[^\"]*+\" )?({QUOTED})$"),  # Redis's MONITOR
    (
        "authorization",
        r"(?i:authorization)[\"'\]]?[:=\s]\s*+\[?[\"']?(?i:bearer|basic|token|apikey|negotiate|ntlm|splunk|bot) ++"
        r"(?!(?i:token)\b)([\w.~+/=:|-]++)",
    ),
    ("bearer ", r"Bearer (?=[A-Za-z._-]{0,40}+\d)([\w.~+/=|-]{16,}+)"),
    ("password", r"(?i:password) (?:is generated )?for (?:user )?[^\s:]{1,100}+(?: is)?: (\S++)$"),
    (
        r":(?:\d{4,5}|\*):[^:\s]{1,64}+:[^:\s]{1,64}+:",
        rf"(?<![^\s:+-])(?!{_IPV6})"
        r"(?:[\w./-]++|\*):(?:\d{4,5}|\*):(?:[A-Za-z_][\w-]*+|\*):(?:[A-Za-z_][\w.@-]*+|\*):(\S.*+)",
    ),  # .pgpass
    (
        r"[\]57][ \t]{1,40}+[\w.@+-]{1,80}+:[^\s/]++\s*?(?:\n|$)",
        r"(?:\[[\w.-]{4,200}+\](?::\d++)?|\w:(?:25|465|587|2525))[ \t]++[\w.@+-]++:(?!//|[\d:]++$)(\S++)$",
    ),  # Postfix
    (r"@(?:tcp|unix)\(", r"(?<![\w.-])[\w.-]++:(\S{1,200}?)@(?:tcp|unix)\("),  # Go's MySQL driver
    (r"@[\w.-]{1,100}+:\d", r"(?i:proxy|http|socks\d|-x)[ =][\w.-]++:(?!//)([^\s@/]{1,200}+)@[\w.-]++:\d"),
    (
        r"[?&;](?:key|sig|x-\w{3,4}-sig)",
        r"[?&;](?i:key|sig|signature|x-\w++-signature)=(?![a-z_-]++\b)([\w%+/=.-]{20,}+)",
    ),
    (
        r":[^\s@/]{4,200}+@",
        r"(?<!\S)[\w.-]++[/\\][\w.$-]++:([^\s@/]{4,200}+)@(?!sha\d)[\w.-]++(?!\S)",
    ),  # a Windows domain
    ("jdbc:oracle", r"jdbc:oracle:\w++:\w++/(\S{1,200}?)@"),
    (r"://\w{20,}+@", r"://(?=[A-Za-z_]*+\d)(\w{20,}+)@"),  # a token in the user's place
    ("a[ks]ia", r"A[KS]IA[A-Z0-9]{16}[\s:,](?:\S{1,40}+\s)??([A-Za-z0-9+/]{40})(?![\w+/])"),  # beside its id, at AWS
    # Calls that take a password after a user, as a stack trace shows them
    (r"(?:auth=?|login)\(", rf"(?i:auth=?|login)\({_STRING}, ?({_STRING})[,)]"),
    (
        r"(?:pdo|construct|connect|connection)\(",
        rf"(?:PDO(?:->__construct)?|mysqli?_connect|getConnection)\((?:{_STRING}, ?){{2}}({_STRING})",
    ),
    # Hashes of passwords, which can be cracked
    (
        r"\$[\w-]{1,20}+\$",
        r"(?<![\w$])(\$\$?(?:1|2[abxy]|5|6|7|y|gy|apr1|P|argon2(?:id?|d)|pbkdf2[\w-]*+|scrypt)\$[\w./$=,+-]{20,}+)",
    ),
    (r"\{(?:s?sha|s?md5|crypt|pbkdf2)", r"(\{(?:S?SHA\d*+|S?MD5|CRYPT|PBKDF2[\w-]*+|SHA\d++-CRYPT)\}[\w./$=+]{12,}+)"),
    ("scram-sha|pbkdf2", r"((?:SCRAM-SHA-256|pbkdf2_sha\d++)\$[\w:$+/=]{20,}+)"),
    (r"md5[0-9a-f]{32}|\*[0-9a-f]{40}", r"(?<![\w*])(md5[0-9a-f]{32}|\*[0-9A-F]{40})\b"),
)
# These give a secret only if the `name` is a secret's.
_NAMED_AT_THE_START = (
    rf"(?:{_SET}\s++)?[$\"']?(?!passwd\s)(?P<name>{NAME})[\"']?\s++(?![=:|{{-]\s)({_WORD}){_END}",
    rf"(?P<name>{NAME})::\s++(\S++)$",  # LDIF
    rf"\[(?P<name>{NAME})\] => (?!Array$)(.++)",  # PHP's print_r
)
_NAMED_ANYWHERE = (
    (
        "</",
        rf"<(?:\w++:)?(?P<name>{NAME})(?:\s[^<>]{{0,200}}+)?(?<!/)>\s*+(?:<!\[CDATA\[(.{{0,500}}?)\]\]>|([^<]++)(?=</))",
    ),
    ("</", r"""(?i:name|key)=["'](?P<name>[^"']{1,100}+)["'][^<>]{0,200}+(?<!/)>([^<]++)</"""),
    ("value=", rf"""(?i:value)=({QUOTED})\s++(?i:name|key)=["'](?P<name>[^"']{{1,100}}+)"""),
    (r"\(\s*+[\"']", rf"""\(\s*+["'](?P<name>{NAME})["']\s*+,\s*+({QUOTED})\s*+[,)]"""),  # define('DB_PASSWORD', '...')
    (r"\]\s*+=", rf"""\[["']?(?P<name>{NAME})["']?\]\s*+=>?\s*+({_WORD})"""),  # $cfg['password'] = '...'
    (r"\{", rf"""\{{(?P<name>{NAME}),\s*+(?:<<)?({QUOTED})"""),  # Erlang
    ('" +"', rf'"(?P<name>{NAME})" ++({QUOTED})$'),
    (
        "set",
        rf"(?i:\bset)\"?\s++(?:--?[\w-]++\s++){{0,3}}[\"']?(?P<name>[\w./:-]++)[\"']?\s++(?![=-]|(?i:for|to)\s)({VALUE})$",
    ),
    (r"\s(?:password|string)\s", rf"[\s/](?P<name>{NAME})\s(?:password|string)\s({VALUE})$"),  # debconf
    ("%3d", r"%(?:3[Ff]|26)(?P<name>[\w.-]++)%3[Dd]((?:(?!%26)[^\s&\"'])++)"),  # an address within an address
    (r"\.{5}", rf"(?<!\w)(?P<name>\w++)\.{{5,}}+({_STRING})$"),  # a row of dots leads to it
)
_STARTS = [re.compile(_COMMENT + pattern) for pattern in (*_AT_THE_START, *_NAMED_AT_THE_START)]
_SEARCHES = [(re.compile(cue), re.compile(pattern)) for cue, pattern in (*_ANYWHERE, *_NAMED_ANYWHERE)]
CUES = (
    *(cue for cue, _ in _ANYWHERE),
    *("sink", "com2sec", "createuser", "allow ", "ptpd", "2tpd", "monitor ", "certident", "user=", ":1812", ":1645"),
    *("gtc", "md5", "mschap", "ttls-", r"\*[ \t]", r'"[ \t]{1,20}"', r" >[^\s>]", " #[0-9a-f]{64}", "hook", "ping[./]"),
)

_IN_A_SENTENCE = re.compile(
    rf"(?<![\w./-])(?P<name>{NAME})(?=\s++(?:(?:is|to|set to|is now):?\s++)?({_SQL_STRING}|[^\s=]++(?!=)))"
)
_REDIS_USER = re.compile(r"(?i:\buser|setuser) \S++ (?=(?:\S++ ){0,20}?(?:on|off)\b)")
_REDIS_PASSWORD = re.compile(r"(?<= )(?:>([^\s\"']++)|#([0-9a-f]{64}))")
_ADDRESS = re.compile(r"https?://[^\s\"'?]++")
_OF_A_WEBHOOK = re.compile(r"(?i:\b(?:web)?hooks?|\bping)[./]")
_SEGMENT = re.compile(r"(?<=/)[\w-]{20,}+(?![^/])")
_COOKIES = re.compile(r"""(?i:(?<![a-z])cookie)["']?[:=]\s*+\[?["']?|--cookie\s++["']?""")
_COOKIE = re.compile(r"""(?P<name>[\w.%-]++)=("[^"\s]*+"|[^;\s"']*+)(?:; ?)?""")
_ATTRIBUTES = {"path", "domain", "expires", "max-age", "samesite", "priority", "lang", "locale", "theme"}


def secrets(line: Line) -> Iterator[Span]:
    matches = [line.match(pattern) for pattern in _STARTS]
    lower = line.text[line.start : line.end].lower()
    matches += [found for cue, pattern in _SEARCHES if cue.search(lower) for found in line.search(pattern)]
    for found in filter(None, matches):
        if "name" not in found.re.groupindex or names.is_secret(found["name"]):
            yield from secrets_of(found)
        elif names.may_be_secret(found["name"]):
            yield from (span for span in secrets_of(found) if is_key_like(line.text[slice(*span)]))
    if "pass" in lower or "pw" in lower:
        yield from _in_sentences(line)
    if " >" in lower or " #" in lower:
        yield from _of_redis_users(line)
    if "cookie" in lower:
        yield from _cookies(line)
    if "hook" in lower or "ping" in lower:
        yield from _of_webhooks(line)


def _in_sentences(line: Line) -> Iterator[Span]:
    """After `password`, what is quoted or no word. That covers SQL's `PASSWORD '...'` and many a log."""
    for found in line.search(_IN_A_SENTENCE):
        is_value = found[2].endswith(("'", '"')) and found[2].lstrip("EN\\").startswith(("'", '"'))
        if names.is_password(found["name"]) and found["name"] != "passwd" and (is_value or is_no_word(found[2])):
            yield from secrets_of(found)


def _of_redis_users(line: Line) -> Iterator[Span]:
    if user := _REDIS_USER.search(line.text, line.start, line.end):
        for found in _REDIS_PASSWORD.finditer(line.text, user.end(), line.end):
            yield from secrets_of(found)


def _of_webhooks(line: Line) -> Iterator[Span]:
    """The random part of such an address is all that it takes to post there."""
    for address in line.search(_ADDRESS):
        if hook := _OF_A_WEBHOOK.search(line.text, *address.span()):
            segments = _SEGMENT.finditer(line.text, hook.end(), address.end())
            yield from (segment.span() for segment in segments if is_key_like(segment[0]))


def _cookies(line: Line) -> Iterator[Span]:
    at = line.start
    while header := _COOKIES.search(line.text, at, line.end):
        at = header.end()
        while cookie := _COOKIE.match(line.text, at, line.end):
            at = cookie.end()
            if cookie["name"].lower() not in _ATTRIBUTES:
                yield from secret_at(line.text, *cookie.span(2))
