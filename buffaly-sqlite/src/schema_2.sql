-- The ledger. Its rows are small, so these tables do without a rowid and a write touches one tree in each.

CREATE TABLE charges (
    tenant             TEXT NOT NULL,
    at                 INTEGER NOT NULL,
    id                 TEXT NOT NULL,
    team               TEXT NOT NULL,
    session            TEXT NOT NULL,
    user               TEXT NOT NULL,
    model              TEXT NOT NULL,
    requests           INTEGER NOT NULL,
    turns              INTEGER NOT NULL,
    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cached_tokens      INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    reasoning_tokens   INTEGER NOT NULL,
    microdollars       INTEGER NOT NULL,
    unpriced_requests  INTEGER NOT NULL,
    estimated_requests INTEGER NOT NULL,
    PRIMARY KEY (tenant, at, id)
) STRICT, WITHOUT ROWID;

-- Each charge is in one sum of each level. A label that the level does not tell apart is empty.
CREATE TABLE charge_sums (
    tenant             TEXT NOT NULL,
    level              INTEGER NOT NULL, -- 0 by model, 1 by user and model, 2 by all labels
    day                INTEGER NOT NULL, -- in UTC, since 1970 began
    team               TEXT NOT NULL,
    session            TEXT NOT NULL,
    user               TEXT NOT NULL,
    model              TEXT NOT NULL,
    requests           INTEGER NOT NULL,
    turns              INTEGER NOT NULL,
    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cached_tokens      INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    reasoning_tokens   INTEGER NOT NULL,
    microdollars       INTEGER NOT NULL,
    unpriced_requests  INTEGER NOT NULL,
    estimated_requests INTEGER NOT NULL,
    PRIMARY KEY (tenant, level, day, team, session, user, model)
) STRICT, WITHOUT ROWID;
