"""The result of one record, without Arrow: for `mmpipe.verify` and `mmpipe check`."""

from mmpipe.config.spec import VerifySpec
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Record
from mmpipe.results.rejections import Rejection
from mmpipe.results.result import COLUMNS, Result, columns_for


def verify_record(record: Record, spec: VerifySpec) -> Result:
    """Solve a valid record."""
    # Imported here, so that an invalid record does not wait for numba.
    from mmpipe.results.findings import Findings
    from mmpipe.results.values import to_python
    from mmpipe.validate.puzzles import Collector

    collector = Collector(record.rules)
    collector.add(0, record)
    findings = Findings(collector.puzzles(), spec)
    row = {
        name: to_python(values)[0]
        for name, column in columns_for(spec).items()
        if column.valid and (values := column.valid(findings)) is not None
    }
    return Result(id=record.id, **row)


def invalid_result(fault: Invalid, text: str) -> Result:
    """Return the result of a record that has this fault, and came as this text."""
    rejection = Rejection(fault, text)
    row = {name: column.invalid(rejection) for name, column in COLUMNS.items() if column.invalid}
    return Result.model_validate(row)
