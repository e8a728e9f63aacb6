-- Version 2, the ledger. Tenants, ids and labels are UTF-8 that ends with the byte 1.
IF (SELECT MAX(version) FROM [buffaly].migrations) = 1
BEGIN
    CREATE TABLE [buffaly].charges (
        tenant             varbinary(129) NOT NULL,
        at_ms              bigint NOT NULL,
        id                 varbinary(37) NOT NULL,
        team               varbinary(513) NOT NULL,
        session            varbinary(513) NOT NULL,
        user_name          varbinary(257) NOT NULL,
        model              varbinary(257) NOT NULL,
        requests           bigint NOT NULL,
        turns              bigint NOT NULL,
        input_tokens       bigint NOT NULL,
        output_tokens      bigint NOT NULL,
        cached_tokens      bigint NOT NULL,
        cache_write_tokens bigint NOT NULL,
        reasoning_tokens   bigint NOT NULL,
        microdollars       bigint NOT NULL,
        unpriced_requests  bigint NOT NULL,
        estimated_requests bigint NOT NULL,
        PRIMARY KEY (tenant, at_ms, id)
    );

    -- Each charge is in one sum of each level. A label that the level does not tell apart is empty.
    CREATE TABLE [buffaly].charge_sums (
        tenant             varbinary(129) NOT NULL,
        -- 0 by model, 1 by user and model, 2 by all labels.
        sum_level          bigint NOT NULL,
        utc_day            bigint NOT NULL,
        -- Of the labels, which are too long for a key.
        digest             varbinary(32) NOT NULL,
        -- A sum is kept in parts, so that writers share no row.
        part               bigint NOT NULL,
        team               varbinary(513) NOT NULL,
        session            varbinary(513) NOT NULL,
        user_name          varbinary(257) NOT NULL,
        model              varbinary(257) NOT NULL,
        requests           bigint NOT NULL,
        turns              bigint NOT NULL,
        input_tokens       bigint NOT NULL,
        output_tokens      bigint NOT NULL,
        cached_tokens      bigint NOT NULL,
        cache_write_tokens bigint NOT NULL,
        reasoning_tokens   bigint NOT NULL,
        microdollars       bigint NOT NULL,
        unpriced_requests  bigint NOT NULL,
        estimated_requests bigint NOT NULL,
        PRIMARY KEY (tenant, sum_level, utc_day, digest, part)
    );
    CREATE INDEX charge_sums_by_day ON [buffaly].charge_sums (utc_day, tenant) WHERE sum_level = 0;

    INSERT INTO [buffaly].migrations (version) VALUES (2);
END;
