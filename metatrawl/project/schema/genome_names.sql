-- What `ensembl metadata --db` learnt of a genome. It may be in no sample yet.
CREATE TABLE genome_names (
    genome VARCHAR PRIMARY KEY,
    taxon_id BIGINT, -- in NCBI Taxonomy
    name VARCHAR
);
