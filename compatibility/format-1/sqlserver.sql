-- Version 1. Times are milliseconds since 1970 began, in UTC.
-- Whatever is compared is UTF-8 in a binary column, since every collation ignores trailing spaces.
-- Binary comparison ignores trailing zero bytes, so pools, mail keys and value names end with the byte 1.
IF SCHEMA_ID(N'buffaly') IS NULL
    EXEC (N'CREATE SCHEMA [buffaly]');

IF OBJECT_ID(N'[buffaly].migrations') IS NULL
BEGIN
    CREATE TABLE [buffaly].sessions (
        -- The tenant, the byte 0 and the key.
        name           varbinary(641) NOT NULL PRIMARY KEY,
        id             bigint IDENTITY(1, 1) NOT NULL,
        tenant         nvarchar(128) NOT NULL,
        session_key    nvarchar(512) NOT NULL,
        incarnation    nvarchar(36) NOT NULL,
        pool           varbinary(256) NOT NULL,
        reader_version bigint NOT NULL,
        head           bigint NOT NULL,
        last_position  bigint NOT NULL,
        -- When the lease ends, or else when the mail came or the timer fires. NULL when idle.
        due            bigint NULL,
        token          nvarchar(36) NULL,
        abandoned      bit NOT NULL,
        last_commit    nvarchar(36) NOT NULL,
        summary        nvarchar(max) NOT NULL
    );
    CREATE INDEX sessions_by_due ON [buffaly].sessions (pool, due) INCLUDE (reader_version, token)
        WHERE due IS NOT NULL;

    CREATE TABLE [buffaly].entries (
        session bigint NOT NULL,
        seq     bigint NOT NULL,
        turn    bigint NULL,
        kind    nvarchar(64) NOT NULL,
        at_ms   bigint NOT NULL,
        -- Of the body, in UTF-8.
        bytes   bigint NOT NULL,
        body    nvarchar(max) NOT NULL,
        PRIMARY KEY (session, seq)
    );

    CREATE TABLE [buffaly].inbox (
        session       bigint NOT NULL,
        mail_position bigint NOT NULL,
        mail_key      varbinary(256) NOT NULL,
        at_ms         bigint NOT NULL,
        body          nvarchar(max) NOT NULL,
        PRIMARY KEY (session, mail_position)
    );

    CREATE TABLE [buffaly].mail_keys (
        session       bigint NOT NULL,
        mail_key      varbinary(256) NOT NULL,
        -- Of the session, when the key was accepted.
        head          bigint NOT NULL,
        mail_position bigint NULL,
        PRIMARY KEY (session, mail_key)
    );

    CREATE TABLE [buffaly].session_values (
        session bigint NOT NULL,
        name    varbinary(256) NOT NULL,
        content varbinary(max) NOT NULL,
        PRIMARY KEY (session, name)
    );

    -- A view must be alone in its batch. DATEADD takes an int, so the days and the rest are added apart.
    EXEC (N'CREATE VIEW [buffaly].timeline AS
        SELECT s.tenant COLLATE Latin1_General_100_BIN2 AS tenant,
            s.session_key COLLATE Latin1_General_100_BIN2 AS session, e.seq, e.turn, e.kind,
            DATEADD(millisecond, CAST(e.at_ms % 86400000 AS int),
                DATEADD(day, CAST(e.at_ms / 86400000 AS int), CAST(''1970-01-01'' AS datetime2(3)))) AS time,
            e.body
        FROM [buffaly].sessions AS s JOIN [buffaly].entries AS e ON e.session = s.id');

    CREATE TABLE [buffaly].migrations (version bigint NOT NULL PRIMARY KEY);
    INSERT INTO [buffaly].migrations (version) VALUES (1);
END;
