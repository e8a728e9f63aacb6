//! The list of routes, from which both the router and its OpenAPI document are made.

use axum::{
    Json, Router,
    handler::Handler,
    routing::{MethodRouter, get, post},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::error::ErrorBody;

pub(crate) struct Routes {
    router: Router,
    paths: Value,
    schemas: SchemaGenerator,
}

/// The description of one route, to be filled in.
pub(crate) struct Operation<'a> {
    fields: &'a mut Value,
    schemas: &'a mut SchemaGenerator,
}

impl Default for Routes {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }
}

impl Routes {
    pub(crate) fn get<T: 'static>(&mut self, path: &str, handler: impl Handler<T, ()>, summary: &str) -> Operation<'_> {
        self.add(path, "get", get(handler), summary)
    }

    pub(crate) fn post<T: 'static>(
        &mut self,
        path: &str,
        handler: impl Handler<T, ()>,
        summary: &str,
    ) -> Operation<'_> {
        self.add(path, "post", post(handler), summary)
    }

    fn add(&mut self, path: &str, method: &str, route: MethodRouter, summary: &str) -> Operation<'_> {
        self.router = std::mem::take(&mut self.router).route(path, route);
        let error = content("application/json", self.schemas.subschema_for::<ErrorBody>());
        let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> = in_path
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let fields = &mut self.paths[path][method];
        *fields = json!({
            "operationId": format!("{method}{}", path.replace(['/', '-'], "_").replace(['{', '}'], "")),
            "summary": summary,
            "parameters": parameters,
            "responses": {"default": {"description": "A refusal or a failure", "content": error}},
        });
        Operation { fields, schemas: &mut self.schemas }
    }

    pub(crate) fn into_router(mut self) -> Router {
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "Buffaly", "version": env!("CARGO_PKG_VERSION")},
            "servers": [{"url": "."}],
            "paths": self.paths,
            "components": {"schemas": self.schemas.take_definitions(true)},
        });
        self.router.route("/openapi.json", get(Json(std::sync::Arc::new(document))))
    }
}

impl Operation<'_> {
    /// Its query has the fields of this struct.
    pub(crate) fn query<T: JsonSchema>(self) -> Self {
        let schema = T::json_schema(self.schemas).to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            if let Value::Array(parameters) = &mut self.fields["parameters"] {
                parameters.push(json!({"name": name, "in": "query", "required": required, "schema": field}));
            }
        }
        self
    }

    pub(crate) fn body<T: JsonSchema>(self) -> Self {
        let content = content("application/json", self.schemas.subschema_for::<T>());
        self.fields["requestBody"] = json!({"required": true, "content": content});
        self
    }

    pub(crate) fn gives<T: JsonSchema>(self) -> Self {
        let content = content("application/json", self.schemas.subschema_for::<T>());
        self.fields["responses"]["200"] = json!({"description": "Done", "content": content});
        self
    }

    /// It gives server-sent events, each of whose `data` is one of these as JSON.
    pub(crate) fn streams<T: JsonSchema>(self) -> Self {
        let content = content("text/event-stream", self.schemas.subschema_for::<T>());
        self.fields["responses"]["200"] = json!({"description": "Events whose data has this form", "content": content});
        self
    }

    pub(crate) fn gives_nothing(self, status: u16) -> Self {
        self.fields["responses"][status.to_string()] = json!({"description": "Done, with nothing to give"});
        self
    }
}

fn content(media_type: &str, schema: schemars::Schema) -> Value {
    json!({media_type: {"schema": schema}})
}
