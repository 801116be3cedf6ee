"""What may be said of one claim's findings under several readings of the PCA paper."""

from collections.abc import Mapping

from tfpaper import markdown
from tfpaper.report.claims import Finding


def dissent(ours: Finding, others: Mapping[str, Finding]) -> list[str]:
    """Notes on the readings that give another verdict than ours."""
    if not others:
        return ["tested under our reading alone"]
    return [
        f"the {name} reading gives: {found.verdict}"
        + ", on one seed" * (found.measured.get("seeds") == 1)
        for name, found in others.items()
        if found.verdict != ours.verdict
    ]


def dependence(findings: Mapping[str, Finding]) -> str:
    """Whether the reading matters. Only verdicts that their seeds support can show that it does."""
    if len(findings) < 2:
        return "has not been run under two readings, so we cannot say"
    each = markdown.listing(
        f"*{found.verdict}* under `{name}`"
        + (f" ({backing})" if (backing := _backing(found)) else "")
        for name, found in findings.items()
    )
    supported = {found.verdict for found in findings.values() if found.support is not None}
    if len(supported - {"inconclusive"}) > 1:
        return f"depends on the reading: it is {each}"
    if len({found.verdict for found in findings.values()}) > 1:
        return f"is {each}. The difference may be that of the seeds, and not of the readings"
    return f"gets the same verdict each time: {each}"


def _backing(found: Finding) -> str:
    return markdown.backing({"seeds": found.measured.get("seeds"), "support": found.support})
