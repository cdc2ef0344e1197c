-- What can show that an export lacks something. See connector/policy/evidence.

-- One row for each export. KINDS are those of which it lists every conversation, and TEAMS its
-- workspaces, both separated by spaces. FIRST_DAY is that of its first day file. MADE is when it
-- was made, or else when its files were written. EAST and WEST are the fields of `Zone`.
CREATE TABLE SURVEY (
    SESSION_ID INTEGER PRIMARY KEY, KINDS TEXT, TEAMS TEXT, FIRST_DAY INTEGER, MADE INTEGER,
    EAST INTEGER, WEST INTEGER
);
-- The channels in its indexes. DAYS is a JSON list of the days with messages, counted from 1970.
-- HAS_NOTICES is true if a message says that someone joined, or set the topic or the purpose.
CREATE TABLE LISTED (
    CHANNEL_ID TEXT, SESSION_ID INTEGER, KIND TEXT, CREATED INTEGER, IS_ARCHIVED, DAYS BLOB,
    MESSAGES INTEGER, HAS_NOTICES
);
CREATE INDEX listed_by_channel ON LISTED (CHANNEL_ID);
-- The times at which an export shows that a channel had a message.
CREATE TABLE SIGN (
    CHANNEL_ID TEXT, AT INTEGER, KIND TEXT, SESSION_ID INTEGER,
    PRIMARY KEY (CHANNEL_ID, AT, KIND, SESSION_ID)
) WITHOUT ROWID;
