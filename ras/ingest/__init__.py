"""Tables to cohorts: ids, time alignment, outcomes and the ingestion report. Imports no torch."""
