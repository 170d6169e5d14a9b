"""Patterns for the names of id columns, and for the id cell of a totals row."""

ID_COLUMN_PATTERN = r"(?i)^(case|index)$|(^|[\W_])id$|(?-i:[a-z]I[Dd])$"
PERSON_COLUMN_NAMES = (
    *(word + suffix for word in ("patient", "subject", "participant", "person") for suffix in ("", "_id")),
    *("mrn", "rid", "ptid", "patno", "eid"),  # hospitals, ADNI, PPMI and UK Biobank
)
TOTAL_ROW_PATTERN = r"(?:grand )?totals?:?|sum|mean|average"
