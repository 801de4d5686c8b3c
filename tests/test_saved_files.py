"""Files mean the same however an editor has saved them."""

import json

import pytest

import samebits as sb
from samebits.runtime import signing
from samebits.runtime.documents import parse_json
from tests.parser_targets import DATA

C = sb.Circuit
CLEAN = 'OPENQASM 2.0;\ninclude "qelib1.inc";\ninclude "mé.inc";\nqreg q[2];\nmine q[0];\nrx(-1/2) q[1];\n'
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
EDITS = {
    "comments": lambda text: f"// café – “é”\n{text}/* µ */",
    "CRLF": lambda text: text.replace(";\n", "; // a\r\n"),
    "CR": lambda text: text.replace(";\n", "; // a\r"),
    "tabs": lambda text: text.replace(" ", "\t").replace("\n", "\t\n\t"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "empty lines": lambda text: "\n\n" + text.replace("\n", "\n \n\n"),
    "one line": lambda text: text.replace("\n", ""),
    "no version line": lambda text: text.removeprefix("OPENQASM 2.0;\n"),
    "no last newline": lambda text: text + "// the end",
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_circuit(edit, tmp_path):
    (folder := tmp_path / "mes données").mkdir()
    for encoding in ENCODINGS:
        (folder / "mé.inc").write_bytes(EDITS[edit]("gate mine a { h a;\n}").encode(encoding))
        (folder / "Essai n° 1.QASM").write_bytes(EDITS[edit](CLEAN).encode(encoding))
        assert C.load(folder / "Essai n° 1.QASM").digest() == C(2).h(0).rx(-0.5, 1).digest()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_typographic_dash_is_named_at_its_line(encoding):
    with pytest.raises(sb.QasmError, match=":3:4: found a typographic en dash"):
        C.from_qasm("qubit q;\r\n\rrx(–1) q;".encode(encoding))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_documents_and_keys(encoding, newline, tmp_path):
    def saved_again(text):
        (tmp_path / "again").write_bytes(f"\n{text}\n\n".replace("\n", newline).encode(encoding))
        return tmp_path / "again"

    public = signing.generate(tmp_path / "key")
    key = signing.private_key(saved_again((tmp_path / "key").read_text()))
    assert signing.public_key(key.public_key()) == signing.public_key(saved_again(public)) == public
    for kind, name in (
        (sb.Receipt, "receipts/layer.json"),
        (sb.Certificate, "certificate-cpu.json"),
    ):
        document = kind._issue({**kind.load(DATA / name), "note": "café"}, key)
        text = json.dumps(dict(reversed(list(document.items()))), indent="\t", ensure_ascii=False)
        assert kind.load(saved_again(text)).dumps() == document.dumps()
    tuning = json.loads((DATA / "tuning-1.json").read_text()) | {"note": "café"}
    text = json.dumps(tuning, indent=1, ensure_ascii=False)
    assert parse_json(saved_again(text).read_bytes()) == (tuning, [])
