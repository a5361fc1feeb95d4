"""A run's findings in SARIF 2.1.0, which code hosts show beside the line."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from triton_mutate.live.account import Account, ReportedFault

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_SUPPRESSIONS = {"comment": "inSource", "baseline": "external"}


def sarif_of(account: Account, root: Path) -> dict[str, Any]:
    """Paths are relative to the repository that holds `root`, or else to `root`."""
    root = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root).resolve()
    faults = sorted(account.faults.values(), key=lambda fault: (fault.place, fault.kind, fault.kernel))
    rules = [
        {"id": kind, "shortDescription": {"text": f"A Triton kernel's fault: {kind.replace('_', ' ')}"}}
        for kind in sorted({fault.kind for fault in faults})
    ]
    notes = [f"Not simulated: {what}" for what in sorted(account.gaps)]
    notes += [] if account.launches else ["Nothing was checked: no Triton kernel ran on the simulator."]
    invocation = {
        "executionSuccessful": account.launches > 0,
        "toolExecutionNotifications": [{"level": "warning", "message": _message(note)} for note in notes],
    }
    run = {
        "tool": {"driver": {"name": "triton-mutate", "version": version("triton-mutate"), "rules": rules}},
        "originalUriBaseIds": {"SRCROOT": {"uri": root.as_uri().rstrip("/") + "/"}},
        "invocations": [invocation],
        "results": [_result(fault, root) for fault in faults],
        "properties": {"launches": account.launches, "kernels": len(account.kernels), "configs": len(account.configs)},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(fault: ReportedFault, root: Path) -> dict[str, Any]:
    location: dict[str, Any] = {"logicalLocations": [{"name": fault.kernel, "kind": "function"}]}
    artifact = {}
    if fault.file and fault.line:
        file = Path(fault.file).resolve()
        artifact = {"uri": file.as_uri()}
        if file.is_relative_to(root):
            artifact = {"uri": quote(bytes(file.relative_to(root))), "uriBaseId": "SRCROOT"}
        region = {"startLine": fault.line, "snippet": {"text": fault.code}}
        location["physicalLocation"] = {"artifactLocation": artifact, "region": region}
    identity = ascii((artifact.get("uri"), fault.kernel, fault.kind, fault.code))
    return {
        "ruleId": fault.kind,
        "level": "error",
        "message": _message(fault.message),
        "locations": [location],
        "partialFingerprints": {"finding/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "suppressions": [{"kind": _SUPPRESSIONS[fault.accepted]}] if fault.accepted else [],
    }


def _message(text: str) -> dict[str, str]:
    """In SARIF, braces mark placeholders, and brackets before a parenthesis mark a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}
