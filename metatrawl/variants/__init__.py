"""What differs within a strain: SNVs, their effects on genes, diversity and selection."""
