//! The page's files, compiled in. They hold no data, so they need no token.

use axum::{Router, http::header::CONTENT_TYPE, response::Html, routing::get};

/// Adds a route for each of these files of `page/`, which are of one type.
macro_rules! serve {
    ($routes:expr, $kind:literal: $($name:literal),+) => {
        $routes$(.route(concat!("/", $name), get(([(CONTENT_TYPE, $kind)], include_str!(concat!("../../../../buffaly-http/src/console/page/", $name))))))+
    };
}

pub(crate) fn routes() -> Router {
    let routes = Router::new().route("/", get(Html(include_str!("../../../../buffaly-http/src/console/page/index.html"))));
    let routes = serve!(routes, "image/svg+xml": "icon.svg");
    let routes = serve!(routes, "text/css": "layout.css", "panels.css", "search.css", "theme.css", "timeline.css");
    serve!(routes, "text/javascript": "api.js", "dom.js", "main.js", "panels.js", "search.js", "timeline.js")
}
