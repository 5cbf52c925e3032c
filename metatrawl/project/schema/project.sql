-- format_version, and the folders, references and settings that the project remembers. Values are JSON.
CREATE TABLE project_settings (key VARCHAR PRIMARY KEY, value VARCHAR NOT NULL);
