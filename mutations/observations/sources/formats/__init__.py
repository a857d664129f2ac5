"""Files, however they were packed and saved, as streams of records."""
