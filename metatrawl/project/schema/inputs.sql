-- What a profile was made from, beyond its genomes with counts. Imported profiles, and those of 2.0.0, have no row.
CREATE TABLE profile_inputs (
    sample_id VARCHAR NOT NULL,
    reads VARCHAR NOT NULL, -- JSON: a list for each run, file or pair of files, with the accession or fingerprints
    empty_genomes STRUCT(genome VARCHAR, reference_id VARCHAR)[] NOT NULL -- with no counts; no id if it was unavailable
);

-- A sample's kept sketch, and what was found in it when the sylph databases last changed.
CREATE TABLE sample_screens (
    sample_id VARCHAR NOT NULL,
    sketch VARCHAR, -- relative to the store
    complete_for VARCHAR, -- the last databases of which it lacks no genome; if null, those in samples.settings
    examined_for VARCHAR, -- the databases that the finding is about
    finding VARCHAR, -- holds, unknown, dropped or nothing
    genomes VARCHAR[] -- the new genomes that it holds, or the first few that it may hold
);

-- What an input file held when it was last read. While its stamp is the same, it is not read again.
CREATE TABLE seen_files (
    sample_id VARCHAR NOT NULL, -- empty for a cached genome
    path VARCHAR NOT NULL,
    stamp VARCHAR NOT NULL,
    content VARCHAR NOT NULL
);
