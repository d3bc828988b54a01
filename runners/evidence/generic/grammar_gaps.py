"""Valid syntax that a tree-sitter grammar lacks, respelled as what it knows. Every line keeps its number."""

import re

_IMPORT_ATTRIBUTES = (r"""(\bfrom[ \t]*(["'])[^"'\n]*\2)[ \t]*(?:with|assert)[ \t]*\{[^{}\n]*\}""", r"\1")
_AMPERSANDS_IN_JSX = [
    (r"(?<=[\w .,])&(?=[ \w])(?=[^<>{}()\n;=]*(?:<|\{|$))", "+"),
    (r"""(?<=\w=")[^"\n]*&[^"\n]*(?=")""", "x"),
]
_TYPESCRIPT = [
    _IMPORT_ATTRIBUTES,
    (r"\bexport type \*", "export *"),
    (r"(?<=[<,])((?:\s|//[^\n]*\n|/\*[^\n]*?\*/)*+)(?:in out|in|out) (?=\w+\s*(?:[,>=]|extends\b))", r"\1"),
    (r"""\btypeof import\((["'])[^"'\n]*\1\)""", "typeof x"),
    (r"""\bimport\((["'])[^"'\n]*\1\)(?=\.\w)""", "x"),
    (r"<<(?=\w+(?: extends |>\())", "< <"),
    # A generic call signature, after a member that has no semicolon.
    (r"(?<=[\w>\]}])(?=\n(?:\s|/\*[\s\S]*?\*/)*+<(?:$|[^\n]*>\())", ";"),
]
GAPS = {
    "javascript": [_IMPORT_ATTRIBUTES, *_AMPERSANDS_IN_JSX],
    "typescript:language_typescript": _TYPESCRIPT,
    "typescript:language_tsx": [*_TYPESCRIPT, *_AMPERSANDS_IN_JSX],
    "go": [(r"(?<![\w.])new\((?![*\[]|(?:map|chan|func|struct|interface)\b)", "f(")],
    "rust": [(r"\bsafe (?=fn|static)", ""), (r"~|\$(?=[ \t]*[)\]},;])", "x")],
    "hcl": [(r"\b(\d+)[eE][+-]?\d+\b", r"\1")],
}


def respelled(grammar: str, text: str) -> str:
    for pattern, replacement in GAPS.get(grammar, ()):
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text
