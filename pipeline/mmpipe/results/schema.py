"""The columns of a result table, and their types."""

import pyarrow as pa

from mmpipe.config.spec import VerifySpec

TURN = pa.struct(
    {
        "guess": pa.string(),
        "marks": pa.string(),
        "exact": pa.int16(),
        "misplaced": pa.int16(),
        "common": pa.int16(),
    }
)
_ALWAYS = {
    "id": pa.string(),
    "source": pa.string(),
    "row": pa.int64(),
    "verdict": pa.string(),
    "count": pa.int64(),
    "count_exact": pa.bool_(),
    "unique": pa.bool_(),
    "examples": pa.list_(pa.string()),
    "secret_ok": pa.bool_(),
    "expected_ok": pa.bool_(),
    "error_code": pa.string(),
    "error": pa.string(),
    "record": pa.string(),
    "history": pa.list_(TURN),
    "secret": pa.string(),
    "rules": pa.string(),
}
_EXPLAINED = {
    "remaining": pa.list_(pa.int64()),
    "conflict": pa.list_(pa.int16()),
    "suspects": pa.list_(pa.int16()),
    "redundant": pa.list_(pa.int16()),
    "wrong_turns": pa.list_(pa.int16()),
    "explanation": pa.string(),
}


def result_schema(spec: VerifySpec) -> pa.Schema:
    extra = {"extra": pa.struct(dict.fromkeys(spec.keep, pa.string()))} if spec.keep else {}
    return pa.schema(_ALWAYS | extra | (_EXPLAINED if spec.verify.explain else {}))
