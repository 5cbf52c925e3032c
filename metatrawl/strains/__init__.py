"""From compared pairs to answers: verdicts, strains, sharing and checks. `study.open_strains` is the way in."""
