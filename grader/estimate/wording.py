"""An estimate's limits, in words."""

_LIMITS = {
    "dram": "the bandwidth of memory",
    "l2": "the bandwidth of the L2 cache",
    "compute": "the work of the multiprocessors",
    "tensor": "the tensor cores",
    "latency": "waits that nothing hides",
    "spills": "spilled registers",
    "starts": "the rate at which programs start",
    "atomics": "atomics",
    "launch": "the cost of launching",
}


def limit_text(bottleneck: str, roofline: float) -> str:
    return f"{_LIMITS[bottleneck]}; it takes {roofline:,.1f}× the least time that the card's roofline allows"


def uncalibrated_note(calibrated: bool) -> str:
    return "" if calibrated else ". That card is not calibrated: this rests on its data sheet"
