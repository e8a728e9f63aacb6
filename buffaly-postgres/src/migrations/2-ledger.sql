CREATE TABLE {schema}.charges (
    tenant             text COLLATE "C" NOT NULL,
    at                 bigint NOT NULL, -- in Unix milliseconds
    id                 uuid NOT NULL,
    team               text COLLATE "C" NOT NULL,
    session            text COLLATE "C" NOT NULL,
    user_name          text COLLATE "C" NOT NULL,
    model              text COLLATE "C" NOT NULL,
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
    PRIMARY KEY (tenant, at, id)
);

-- Each charge is in one sum of each level. A label that the level does not tell apart is empty.
CREATE TABLE {schema}.charge_sums (
    tenant             text COLLATE "C" NOT NULL,
    level              integer NOT NULL, -- 0 by model, 1 by user and model, 2 by all labels
    day                bigint NOT NULL,  -- in UTC, since 1970 began
    digest             bytea NOT NULL,   -- of the labels, which can be too long for an index
    part               bigint NOT NULL,  -- a sum has as many parts as it has had writers at once
    team               text COLLATE "C" NOT NULL,
    session            text COLLATE "C" NOT NULL,
    user_name          text COLLATE "C" NOT NULL,
    model              text COLLATE "C" NOT NULL,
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
    PRIMARY KEY (tenant, level, day, digest, part)
) WITH (fillfactor = 70);
CREATE INDEX charge_sums_by_day ON {schema}.charge_sums (day, tenant) WHERE level = 0;

-- A writer never waits for a sum: it adds to a part that nobody holds, or else begins one. It waits only for another
-- writer of the same charge, and all insert those in order of key. So none of them can deadlock.
CREATE FUNCTION {schema}.add_charges(
    _version integer, _tenants text[], _times bigint[], _ids uuid[],
    _teams text[], _sessions text[], _users text[], _models text[],
    _requests bigint[], _turns bigint[], _input_tokens bigint[], _output_tokens bigint[], _cached_tokens bigint[],
    _cache_write_tokens bigint[], _reasoning_tokens bigint[], _microdollars bigint[], _unpriced_requests bigint[],
    _estimated_requests bigint[]
) RETURNS boolean LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM {schema}.begin_write(_version);
    WITH fresh AS (
        INSERT INTO {schema}.charges
        SELECT * FROM unnest(
            _tenants, _times, _ids, _teams, _sessions, _users, _models, _requests, _turns, _input_tokens,
            _output_tokens, _cached_tokens, _cache_write_tokens, _reasoning_tokens, _microdollars, _unpriced_requests,
            _estimated_requests)
        ON CONFLICT DO NOTHING RETURNING *
    ), sums AS (
        SELECT c.tenant, l.level, floor(c.at / 86400000.0)::bigint AS day, l.team, l.session, l.user_name, c.model,
            sum(c.requests) AS requests, sum(c.turns) AS turns, sum(c.input_tokens) AS input_tokens,
            sum(c.output_tokens) AS output_tokens, sum(c.cached_tokens) AS cached_tokens,
            sum(c.cache_write_tokens) AS cache_write_tokens, sum(c.reasoning_tokens) AS reasoning_tokens,
            sum(c.microdollars) AS microdollars, sum(c.unpriced_requests) AS unpriced_requests,
            sum(c.estimated_requests) AS estimated_requests
        FROM fresh c, LATERAL (
            VALUES (0, '', '', ''), (1, '', '', c.user_name), (2, c.team, c.session, c.user_name)
        ) l (level, team, session, user_name)
        GROUP BY 1, 2, 3, 4, 5, 6, 7
    )
    INSERT INTO {schema}.charge_sums AS old
    SELECT s.tenant, s.level, s.day, d.digest,
        coalesce(
            (SELECT free.part FROM {schema}.charge_sums free
             WHERE free.tenant = s.tenant AND free.level = s.level AND free.day = s.day AND free.digest = d.digest
             LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED),
            txid_current()),
        s.team, s.session, s.user_name, s.model, s.requests, s.turns, s.input_tokens, s.output_tokens,
        s.cached_tokens, s.cache_write_tokens, s.reasoning_tokens, s.microdollars, s.unpriced_requests,
        s.estimated_requests
    FROM sums s, LATERAL (
        SELECT sha256(convert_to(ROW(s.team, s.session, s.user_name, s.model)::text, 'UTF8'))) d (digest)
    ON CONFLICT (tenant, level, day, digest, part) DO UPDATE SET
        requests = old.requests + excluded.requests, turns = old.turns + excluded.turns,
        input_tokens = old.input_tokens + excluded.input_tokens,
        output_tokens = old.output_tokens + excluded.output_tokens,
        cached_tokens = old.cached_tokens + excluded.cached_tokens,
        cache_write_tokens = old.cache_write_tokens + excluded.cache_write_tokens,
        reasoning_tokens = old.reasoning_tokens + excluded.reasoning_tokens,
        microdollars = old.microdollars + excluded.microdollars,
        unpriced_requests = old.unpriced_requests + excluded.unpriced_requests,
        estimated_requests = old.estimated_requests + excluded.estimated_requests;
    RETURN true;
END $$;

-- Removes some of a tenant's rows, and says whether any are left. Sums go last, since tenants are found by them.
CREATE FUNCTION {schema}.purge_charges(_version integer, _tenant text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM {schema}.begin_write(_version);
    DELETE FROM {schema}.charges WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM {schema}.charges WHERE tenant = _tenant ORDER BY at, id LIMIT 5000));
    IF NOT FOUND THEN
        DELETE FROM {schema}.charge_sums WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {schema}.charge_sums WHERE tenant = _tenant ORDER BY level, day, digest, part LIMIT 5000));
    END IF;
    RETURN EXISTS (SELECT FROM {schema}.charges WHERE tenant = _tenant)
        OR EXISTS (SELECT FROM {schema}.charge_sums WHERE tenant = _tenant);
END $$;

-- A role that may write entries may do the same to the ledger, so that no commit fails for want of a new grant.
-- A role that may only read them gets nothing.
DECLARE
    _grant record;
BEGIN
    FOR _grant IN
        SELECT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee,
            string_agg(a.privilege_type, ', ') AS rights
        FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) a
        WHERE c.oid = '{schema}.entries'::regclass AND a.privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
        GROUP BY a.grantee HAVING bool_or(a.privilege_type = 'INSERT')
    LOOP
        EXECUTE format('GRANT %s ON {schema}.charges, {schema}.charge_sums TO %s', _grant.rights, _grant.grantee);
    END LOOP;
END;
