//! Each change, as the body of one transaction. The volume's row is the lock.

use buffaly_core::{
    SessionId,
    search::{AddVectors, Append, Passage, Volume, VolumeId},
};
use tokio_postgres::{Client, types::Type};

use super::{
    literal,
    read::{self, COLUMNS, MAX_GRAPH_DIMENSIONS},
    transaction::{Fault, Outcome},
};
use crate::index::{self, bm25, row_of};

pub(super) async fn begin(db: &Client, session: SessionId) -> Outcome<Volume> {
    let (tenant, key) = (session.tenant.as_str(), session.key.as_str());
    let name = [(&tenant as _, Type::TEXT), (&key as _, Type::TEXT)];
    // An insert that conflicts would use up an id.
    let select = format!("SELECT {COLUMNS} FROM search_volumes WHERE tenant = $1 AND key = $2");
    if let Some(row) = db.query_typed_opt(&select, &name).await? {
        return read::volume(&row);
    }
    let insert = format!(
        "INSERT INTO search_volumes (tenant, key) VALUES ($1, $2)
         ON CONFLICT (tenant, key) DO UPDATE SET key = excluded.key RETURNING {COLUMNS}"
    );
    read::volume(&db.query_typed_one(&insert, &name).await?)
}

async fn hold(db: &Client, id: VolumeId, is_expected: impl FnOnce(&Volume) -> bool) -> Outcome<Volume> {
    let select = format!("SELECT {COLUMNS} FROM search_volumes WHERE id = $1 FOR UPDATE");
    let row = db.query_typed_opt(&select, &[(&(id.0 as i32), Type::INT4)]).await?;
    let volume = row.as_ref().map(read::volume).transpose()?;
    volume.filter(is_expected).ok_or_else(|| Fault::Refused(index::overtaken()))
}

pub(super) async fn append(db: &Client, request: Append) -> Outcome<()> {
    fn column<'a, T>(request: &'a Append, field: impl Fn(&'a Passage) -> T) -> Vec<T> {
        request.passages.iter().map(field).collect()
    }

    let volume = hold(db, request.volume, |volume| volume.cursor == request.expected).await?;
    let (id, first) = (volume.id.0 as i32, row_of(volume.id, volume.passages));
    db.execute_typed(
        "INSERT INTO search_passages (id, volume, kind, at, seq, turn, label, start, text, terms)
         SELECT $1 + n - 1, $2, kind, at, seq, turn, label, start, text, terms
         FROM unnest($3::text[], $4::int8[], $5::int8[], $6::int8[], $7::text[], $8::int8[], $9::bytea[], $10::text[])
         WITH ORDINALITY AS given (kind, at, seq, turn, label, start, text, terms, n)",
        &[
            (&first, Type::INT8),
            (&id, Type::INT4),
            (&column(&request, |passage| passage.kind.as_str()), Type::TEXT_ARRAY),
            (&column(&request, |passage| passage.at.unix_millis()), Type::INT8_ARRAY),
            (&column(&request, |passage| passage.seq.0 as i64), Type::INT8_ARRAY),
            (&column(&request, |passage| passage.turn.map(|turn| turn.0.0 as i64)), Type::INT8_ARRAY),
            (&column(&request, |passage| passage.label.as_str()), Type::TEXT_ARRAY),
            (&column(&request, |passage| i64::from(passage.offset)), Type::INT8_ARRAY),
            (&column(&request, |passage| passage.text.as_bytes()), Type::BYTEA_ARRAY),
            (&column(&request, |passage| passage.terms.as_str()), Type::TEXT_ARRAY),
        ],
    )
    .await?;
    let terms: i64 = request.passages.iter().map(|passage| bm25::length(&passage.terms)).sum();
    let update = "UPDATE search_volumes SET cursor = $1, passages = passages + $2, terms = terms + $3 WHERE id = $4";
    let added = request.passages.len() as i64;
    db.execute_typed(
        update,
        &[(&request.cursor, Type::TEXT), (&added, Type::INT8), (&terms, Type::INT8), (&id, Type::INT4)],
    )
    .await?;
    Ok(())
}

/// No row has these dimensions before their index exists, so this never takes long.
pub(super) async fn make_graph(db: &Client, dimensions: usize) -> Outcome<()> {
    if dimensions <= MAX_GRAPH_DIMENSIONS {
        let sql = format!(
            "DO $$ BEGIN IF to_regclass(quote_ident(current_schema) || '.search_graph_{dimensions}') IS NULL THEN
                LOCK TABLE search_vectors IN SHARE ROW EXCLUSIVE MODE;
                CREATE INDEX IF NOT EXISTS search_graph_{dimensions} ON search_vectors
                USING hnsw ((embedding::halfvec({dimensions})) halfvec_ip_ops) WHERE dimensions = {dimensions};
            END IF; END $$"
        );
        db.batch_execute(&sql).await?;
    }
    Ok(())
}

pub(super) async fn add_vectors(db: &Client, request: AddVectors, dimensions: usize) -> Outcome<()> {
    let id = hold(db, request.volume, |volume| index::is_next(&request, volume)).await?.id.0 as i32;
    if request.from == 0 {
        db.execute_typed("DELETE FROM search_vectors WHERE volume = $1", &[(&id, Type::INT4)]).await?;
    }
    let vectors: Vec<_> = request.vectors.iter().map(|vector| literal(vector)).collect();
    let first = row_of(request.volume, request.from);
    db.execute_typed(
        "INSERT INTO search_vectors SELECT id, volume, kind, at, $1, embedding::halfvec
         FROM unnest($2::text[]) WITH ORDINALITY AS given (embedding, n) JOIN search_passages ON id = $3 + n - 1",
        &[(&(dimensions as i32), Type::INT4), (&vectors, Type::TEXT_ARRAY), (&first, Type::INT8)],
    )
    .await?;
    let end = i64::from(request.from) + vectors.len() as i64;
    let update = "UPDATE search_volumes SET embedder = $1, embedded = $2 WHERE id = $3";
    db.execute_typed(update, &[(&request.embedder, Type::TEXT), (&end, Type::INT8), (&id, Type::INT4)]).await?;
    Ok(())
}

pub(super) async fn remove(db: &Client, volume: VolumeId) -> Outcome<()> {
    db.execute_typed("DELETE FROM search_volumes WHERE id = $1", &[(&(volume.0 as i32), Type::INT4)]).await?;
    Ok(())
}
