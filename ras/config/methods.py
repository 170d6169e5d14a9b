"""The methods of a benchmark, with their names in reports."""

METHOD_LABELS = {
    "ras": "RAS",
    "neutral": "risk-neutral",
    "nll": "NLL",
    "as": "AS",
    "asac": "ASAC",
    "fo": "FO",
    "never": "never test",
    "random": "random",
    "regular": "interval × subset",
    "fixed": "fixed plan",
    "fixed_closing": "fixed plan, closing",
    "threshold": "risk threshold",
    "greedy": "greedy value",
    "clinicians": "clinicians",
    "shuffled": "shuffled RAS",
}
RISK_AVERSION_PAIR = ("ras", "neutral")  # alike but for the aversion to risk
