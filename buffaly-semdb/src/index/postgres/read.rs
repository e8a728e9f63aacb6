//! Each lookup, as the body of one transaction.

use buffaly_core::{
    Error, ErrorKind, Seq, SessionId, Timestamp, TurnKey,
    search::{Filter, Nearest, Passage, PassageId, Scored, Volume, VolumeId, Volumes},
};
use tokio_postgres::{
    Client, Row,
    types::{ToSql, Type},
};

use super::{
    literal,
    transaction::{Fault, Outcome},
};
use crate::index::{self, bm25, passage_at, row_of};

pub(super) const COLUMNS: &str = "id, tenant, key, cursor, passages, embedder, embedded";
/// pgvector's limit.
pub(super) const MAX_GRAPH_DIMENSIONS: usize = 4000;
/// Up to this many vectors are compared one by one, which is exact.
const EXACT_VECTORS: i64 = 10_000;
const PASSES: &str = "volume = ANY($1) AND (cardinality($2::text[]) = 0 OR kind = ANY($2)) AND at >= $3 AND at < $4";

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// The parameters of [`PASSES`].
struct Passing(Vec<i32>, Vec<&'static str>, i64, i64);

impl Passing {
    fn of(filter: &Filter) -> Self {
        let (since, until) = (filter.since.map(Timestamp::unix_millis), filter.until.map(Timestamp::unix_millis));
        let (volumes, kinds) =
            (filter.volumes.iter().map(|id| id.0 as i32), filter.kinds.iter().map(|kind| kind.as_str()));
        Self(volumes.collect(), kinds.collect(), since.unwrap_or(i64::MIN), until.unwrap_or(i64::MAX))
    }

    fn and<'a>(&'a self, more: &[Parameter<'a>]) -> Vec<Parameter<'a>> {
        let own: [Parameter<'a>; 4] =
            [(&self.0, Type::INT4_ARRAY), (&self.1, Type::TEXT_ARRAY), (&self.2, Type::INT8), (&self.3, Type::INT8)];
        [&own, more].concat()
    }
}

fn damaged(cause: impl ToString) -> Fault {
    Fault::Other(ErrorKind::Corrupt, format!("{}; drop its tables, and it will be built again", cause.to_string()))
}

pub(super) fn volume(row: &Row) -> Outcome<Volume> {
    let session = SessionId::new(row.try_get::<_, &str>(1)?, row.try_get::<_, &str>(2)?).map_err(damaged)?;
    let mut volume = Volume::new(VolumeId(row.try_get::<_, i32>(0)? as u32), session);
    (volume.cursor, volume.embedder) = (row.try_get(3)?, row.try_get(5)?);
    (volume.passages, volume.embedded) = (row.try_get::<_, i64>(4)? as u32, row.try_get::<_, i64>(6)? as u32);
    Ok(volume)
}

pub(super) async fn volumes(db: &Client, request: Volumes) -> Outcome<Vec<Volume>> {
    let tenant = request.tenant.as_ref().map(|tenant| tenant.as_str());
    let keys = request.keys.as_ref().map(|keys| keys.iter().map(|key| key.as_str()).collect::<Vec<_>>());
    let select = format!(
        "SELECT {COLUMNS} FROM search_volumes
         WHERE ($1::text IS NULL OR tenant = $1) AND ($2::text[] IS NULL OR key = ANY($2))"
    );
    db.query_typed(&select, &[(&tenant, Type::TEXT), (&keys, Type::TEXT_ARRAY)]).await?.iter().map(volume).collect()
}

pub(super) async fn passages(db: &Client, ids: Vec<PassageId>) -> Outcome<Vec<(PassageId, Passage)>> {
    let rows: Vec<_> = ids.iter().map(|id| row_of(id.volume, id.number)).collect();
    let select = "SELECT id, seq, at, kind, text, turn, label, start, terms
                  FROM unnest($1::int8[]) WITH ORDINALITY AS wanted (id, n) JOIN search_passages USING (id) ORDER BY n";
    let passage = |row: &Row| {
        let (seq, at) = (Seq(row.try_get::<_, i64>(1)? as u64), Timestamp::from_unix_millis(row.try_get(2)?));
        let kind = row.try_get::<_, &str>(3)?.parse().map_err(|cause: Error| damaged(cause))?;
        let mut passage = Passage::new(seq, at, kind, String::from_utf8(row.try_get(4)?).map_err(damaged)?);
        passage.turn = row.try_get::<_, Option<i64>>(5)?.map(|turn| TurnKey(Seq(turn as u64)));
        (passage.label, passage.offset, passage.terms) =
            (row.try_get(6)?, row.try_get::<_, i64>(7)? as u32, row.try_get(8)?);
        Ok((passage_at(row.try_get(0)?), passage))
    };
    db.query_typed(select, &[(&rows, Type::INT8_ARRAY)]).await?.iter().map(passage).collect()
}

/// PostgreSQL's own ranking knows nothing of how rare a term is, so it only finds and counts.
pub(super) async fn by_terms(db: &Client, terms: Vec<String>, filter: Filter, limit: usize) -> Outcome<Vec<Scored>> {
    let passing = Passing::of(&filter);
    let sizes =
        "SELECT coalesce(sum(passages), 0)::int8, coalesce(sum(terms), 0)::int8 FROM search_volumes WHERE id = ANY($1)";
    let sizes = db.query_typed_one(sizes, &[(&passing.0, Type::INT4_ARRAY)]).await?;
    let (passages, length): (i64, i64) = (sizes.try_get(0)?, sizes.try_get(1)?);
    let terms: Vec<_> = terms.iter().filter(|term| !term.is_empty() && !term.contains(['\0', '\\'])).collect();
    // The first rows give each term's count, and the rest are the shortlist.
    let select = format!(
        "WITH postings AS MATERIALIZED (
             SELECT term, id, at FROM unnest($5::text[]) AS term
             JOIN search_passages ON lexemes @@ quote_literal(term)::tsquery WHERE {PASSES}),
         counts AS (SELECT term, count(*) AS n FROM postings GROUP BY term),
         shortlist AS (
             SELECT id FROM postings JOIN counts USING (term) GROUP BY id
             ORDER BY sum(ln(1 + $6::int8::float8 / n)) DESC, max(at) DESC, id DESC LIMIT $7)
         SELECT true, n, term FROM counts
         UNION ALL SELECT false, id, terms FROM shortlist JOIN search_passages USING (id)"
    );
    let shortlist = i64::try_from(bm25::shortlist(limit)).unwrap_or(i64::MAX);
    let parameters = passing.and(&[(&terms, Type::TEXT_ARRAY), (&passages, Type::INT8), (&shortlist, Type::INT8)]);
    let rows = db.query_typed(&select, &parameters).await?;
    let rows = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?)));
    let (counts, found): (Vec<(bool, i64, &str)>, Vec<_>) =
        rows.collect::<Outcome<Vec<_>>>()?.into_iter().partition(|row| row.0);
    let terms = counts.iter().map(|(_, having, term)| (*term, bm25::rarity(*having as f64, passages as u64))).collect();
    let scorer = bm25::Bm25 { terms, mean_length: length as f32 / passages.max(1) as f32 };
    Ok(index::found(found.iter().map(|(_, row, terms)| (*row, scorer.score(terms))).collect(), limit))
}

pub(super) async fn by_vector(db: &Client, request: Nearest, filter: Filter) -> Outcome<Vec<Scored>> {
    let (mut passing, dimensions) = (Passing::of(&filter), request.vector.len());
    let volumes = "SELECT array_agg(id), sum(embedded)::int8 FROM search_volumes WHERE id = ANY($1) AND embedder = $2";
    let volumes =
        db.query_typed_one(volumes, &[(&passing.0, Type::INT4_ARRAY), (&request.embedder, Type::TEXT)]).await?;
    let (Some(ids), Some::<i64>(count), 1..=16_000) = (volumes.try_get(0)?, volumes.try_get(1)?, dimensions) else {
        return Ok(Vec::new());
    };
    passing.0 = ids;
    let (vector, limit) = (literal(&request.vector), i64::try_from(request.limit).unwrap_or(i64::MAX));
    let nearest = async |distance: String| {
        let select = format!(
            "SELECT id, -({distance}) FROM search_vectors WHERE dimensions = {dimensions} AND {PASSES}
             ORDER BY {distance} LIMIT $6"
        );
        let rows = db.query_typed(&select, &passing.and(&[(&vector, Type::TEXT), (&limit, Type::INT8)])).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get::<_, f64>(1)? as f32))).collect::<Outcome<Vec<_>>>()
    };
    if count > EXACT_VECTORS && dimensions <= MAX_GRAPH_DIMENSIONS {
        db.batch_execute("SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL hnsw.ef_search = 200").await?;
        let found = nearest(format!("embedding::halfvec({dimensions}) <#> $5::text::halfvec")).await?;
        // The graph's walk gives up when a filter passes few of its vectors.
        if found.len() == request.limit {
            return Ok(index::found(found, request.limit));
        }
    }
    Ok(index::found(nearest("embedding <#> $5::text::halfvec".to_owned()).await?, request.limit))
}
