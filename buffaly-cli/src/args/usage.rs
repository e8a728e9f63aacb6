//! The arguments of `buffaly usage`.

#[derive(Debug, clap::Args)]
pub(crate) struct UsageArgs {
    /// Gives a total for each of these, such as `user,model`. A team is a session with its children and companions
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    pub(crate) by: Vec<Group>,
    /// From the start of this day, or from this time
    #[arg(long, value_name = "WHEN")]
    pub(crate) since: Option<String>,
    /// Up to the end of this day, or to this time
    #[arg(long, value_name = "WHEN")]
    pub(crate) until: Option<String>,
    /// Prints one JSON object for the tenant, or one a line for each group
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Group {
    Team,
    Session,
    User,
    Model,
}
