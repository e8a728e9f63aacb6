//! The ledger: charges, and their running sums.

use buffaly_core::{
    Error, Tenant, Timestamp,
    store::{Charge, Counts, DaySplit, Labels, ReadCharges, SumUsage, Total},
};
use sha2::{Digest, Sha256};

use super::{Columns, damaged, decode, integer, label};
use crate::{
    batch::{self, Parameter, Statement, statement},
    connection::Connection,
    error::{Fault, Outcome},
};

/// A statement for each charge, in order of key, so that writers of the same charges cannot deadlock. They need `@id`:
/// that of the session whose fence is held, or NULL.
pub(super) fn additions(charges: &[Charge]) -> Vec<Statement<'static>> {
    let mut charges = Vec::from_iter(charges);
    charges.sort_by_key(|charge| (&charge.tenant, charge.at, charge.id));
    charges.into_iter().map(addition).collect()
}

fn addition(charge: &Charge) -> Statement<'static> {
    let (at, labels) = (charge.at.unix_millis(), charge.labels.to_array());
    let mut add = statement!("add_charge", label(charge.tenant.as_str()), at, label(&charge.id.to_string()));
    add.parameters.extend(labels.map(|text| Parameter::new(label(text))));
    add.parameters.extend(charge.counts.to_array().map(|count| Parameter::new(integer(count))));
    add.parameters.push(Parameter::new(DaySplit::day_of(at)));
    let [.., user, model] = labels;
    add.parameters.extend([&[model][..], &[user, model], &labels].map(|level| Parameter::new(digest(level))));
    add
}

/// UTF-8 never has the byte that parts the labels.
fn digest(labels: &[&str]) -> Vec<u8> {
    labels.iter().fold(Sha256::new(), |hash, label| hash.chain_update(label).chain_update([0xff])).finalize().to_vec()
}

pub(crate) async fn add(db: &mut Connection, charges: &[Charge]) -> Outcome<()> {
    let no_session = || statement!("resume", None::<i64>);
    let mut all = vec![no_session()];
    all.extend(additions(charges));
    if batch::fits(&all) {
        return db.transaction(all).await.map(drop);
    }
    db.script(statement!("begin")).await?;
    for mut group in batch::split(all.split_off(1)) {
        group.insert(0, no_session());
        db.request(group).await?;
    }
    db.commit().await
}

pub(crate) async fn usage(db: &mut Connection, request: &SumUsage) -> Outcome<Vec<Total>> {
    let DaySplit { days, edges: [early, late], .. } = request.split();
    let bounds = [request.level() as i64, days.start, days.end, early.start, early.end, late.start, late.end];
    let touched = [request.from, request.until].map(|time| DaySplit::day_of(time.unix_millis()));
    let mut select = statement!("usage", label(request.tenant.as_ref().map_or("", Tenant::as_str)));
    let numbers = bounds.into_iter().chain(request.grouping().map(i64::from)).chain(touched);
    select.parameters.extend(numbers.map(Parameter::new));
    decode(db.request(vec![select]).await?, |row| {
        Ok(Total::new(row.label()?.parse().map_err(unreadable)?, labels(row)?, counts(row)?))
    })
}

pub(crate) async fn page(db: &mut Connection, request: &ReadCharges) -> Outcome<Vec<Charge>> {
    let (at, id) = request.after.map_or((i64::MIN, String::new()), |(at, id)| (at.unix_millis(), id.to_string()));
    let select = statement!("charges", label(request.tenant.as_str()), at, label(&id), integer(request.limit));
    decode(db.request(vec![select]).await?, |row| {
        let (at, id) = (Timestamp::from_unix_millis(row.next()?), row.label()?.parse().map_err(unreadable)?);
        let mut charge = Charge::new(request.tenant.clone(), at, labels(row)?, counts(row)?);
        charge.id = id;
        Ok(charge)
    })
}

/// Removes some of a tenant's rows, and says whether it found any.
pub(crate) async fn purge_some(db: &mut Connection, tenant: &Tenant) -> Outcome<bool> {
    let rows = db.transaction(vec![statement!("purge_charges", label(tenant.as_str()))]).await?;
    Ok(decode(rows, Columns::unsigned)?.pop().is_some_and(|removed| removed > 0))
}

fn labels(row: &mut Columns) -> Outcome<Labels> {
    Ok(Labels::from_array([row.label()?, row.label()?, row.label()?, row.label()?]))
}

fn counts(row: &mut Columns) -> Outcome<Counts> {
    let mut counts = [0; Counts::NAMES.len()];
    for count in &mut counts {
        *count = row.next::<i64>()?.try_into().map_err(|_| damaged("is out of range"))?;
    }
    Ok(Counts::from_array(counts))
}

fn unreadable(cause: Error) -> Fault {
    Fault::Damaged(cause.to_string())
}
