-- The genomes whose genes have been searched. The setting `annotation` says which search is the current one.
CREATE TABLE annotated_genomes (
    genome VARCHAR PRIMARY KEY,
    search VARCHAR NOT NULL, -- digest of the program, the database and the options
    genes_digest VARCHAR NOT NULL, -- of the cache's gene file
    genes_stamp VARCHAR NOT NULL, -- its size and time of change then, which spare reading it again
    genes_id VARCHAR NOT NULL -- of the genes' names and places, as in sample_genomes
);

-- The best hit of each gene that has one.
CREATE TABLE gene_functions (
    genome VARCHAR NOT NULL,
    gene VARCHAR NOT NULL,
    length BIGINT NOT NULL,
    function VARCHAR NOT NULL, -- the hit's title without its id and organism
    hit_id VARCHAR NOT NULL,
    hit_title VARCHAR NOT NULL,
    hit_identity DOUBLE NOT NULL, -- percent
    hit_coverage DOUBLE NOT NULL, -- percent of the gene
    hit_evalue DOUBLE NOT NULL,
    hit_bitscore DOUBLE NOT NULL
);
