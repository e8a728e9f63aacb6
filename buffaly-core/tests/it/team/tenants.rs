//! Exporting, restoring and erasing a whole tenant.

use std::{collections::BTreeMap, fs, path::Path, time::SystemTime};

use buffaly_core::{ErrorKind, Serve, store::MemoryStore};

use super::*;

fn teams(folder: &Path) -> BTreeMap<String, SystemTime> {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let files =
        files.map(|file| (file.file_name().into_string().unwrap(), file.metadata().unwrap().modified().unwrap()));
    files.filter(|(name, _)| name.starts_with("team-")).collect()
}

#[test]
fn a_tenant_is_exported_again_only_as_far_as_it_changed_and_restored_and_erased_alone() {
    on_threads(async |world| {
        let Process { session: other, runtime, .. } = with_db(world, lead(world), db(world)).await;
        world.respond(|request| obedient(request).after(std::time::Duration::ZERO));
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        other.send("Hi.").await.unwrap();
        for key in ["a", "../b", "c"] {
            let session = runtime.session(("acme", key), "agent").await.unwrap();
            session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
        }
        runtime.until_idle().await.unwrap();
        runtime.export_tenant("acme", folder).await.unwrap();
        let first = teams(folder);

        runtime.find(("acme", "a")).await.unwrap().send("More.").await.unwrap();
        runtime.purge(("acme", "c")).await.unwrap();
        runtime.export_tenant("acme", folder).await.unwrap();

        let second = teams(folder);
        assert_eq!((first.len(), second.len()), (3, 2));
        assert_eq!(second.iter().filter(|(name, time)| first.get(*name) == Some(time)).count(), 1);
        assert_fails(runtime.export_tenant("default", folder).await, ErrorKind::Conflict, "new or empty folder");
        let new = Runtime::builder(MemoryStore::new()).serve(Serve::Nothing).start().await.unwrap();
        assert_fails(new.restore_tenant(folder.join("none")).await, ErrorKind::Invalid, "no finished export");
        assert_eq!(new.restore_tenant(folder).await.unwrap(), []);
        assert_eq!(new.restore_tenant(folder).await.unwrap().len(), 2);
        assert_eq!(keys(&new).await, ["../b", "../b/db", "a", "a/db"]);
        assert_eq!(new.all_usage().by_session().await.unwrap(), runtime.usage("acme").by_session().await.unwrap());

        runtime.purge_tenant("acme").await.unwrap();
        assert_eq!(keys(&runtime).await, [KEY]);
        assert_eq!(runtime.all_usage().sum().await.unwrap().requests, 1);
    });
}
