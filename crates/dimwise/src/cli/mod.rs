//! The `dimwise` command, which the binary and the Python package both run.

mod json;
mod text;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use dimwise_onnx::{Diagnostic, Error, ErrorKind, Model, Severity};

const FINE: u8 = 0;
const CONTRADICTED: u8 = 1;
const UNUSABLE: u8 = 2;

fn parse_size(text: &str) -> Result<(String, i64), &'static str> {
    let (name, size) = text.rsplit_once('=').ok_or("expected NAME=SIZE, as in seq=128")?;
    let size = size.trim().parse().map_err(|_| "the size must be an integer")?;
    Ok((name.trim().into(), size))
}

fn command() -> Command {
    let path = |name| Arg::new(name).value_parser(value_parser!(PathBuf));
    let flag = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let output = path("output").short('o').long("output").value_name("FILE");
    let common = [
        path("model").required(true).value_name("MODEL").help("The ONNX file"),
        Arg::new("set")
            .long("set")
            .value_name("NAME=SIZE")
            .value_parser(parse_size)
            .action(ArgAction::Append)
            .help("Fix the size of an input dim; may be repeated"),
    ];
    let shapes = Command::new("shapes")
        .about("Infer every value's shape, and what the model demands of its inputs")
        .args(common.clone())
        .arg(flag("all").help("List every value"))
        .arg(flag("json").help("Print JSON"))
        .arg(flag("dot").conflicts_with_all(["all", "json"]).help("Print a picture for Graphviz"))
        .arg(
            Arg::new("around")
                .long("around")
                .value_name("NAME")
                .requires("dot")
                .help("Draw only the part around this node or value"),
        )
        .arg(
            Arg::new("steps")
                .long("steps")
                .value_name("COUNT")
                .value_parser(value_parser!(usize))
                .default_value("3")
                .requires("around")
                .help("How many nodes before and after it to draw"),
        )
        .arg(output.clone().help("Write the model with every value annotated"));
    let simplify = Command::new("simplify")
        .about("Fold shape computations and small constants, and drop needless nodes")
        .args(common)
        .arg(output.required(true).help("Where to write the simplified model"));
    Command::new("dimwise")
        .bin_name("dimwise")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Check and simplify ONNX models")
        .after_help(
            "Exit status: 0 fine, 1 the model contradicts itself or --set, \
             2 bad usage or an unreadable file.",
        )
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([shapes, simplify])
}

/// Runs the command and gives its exit status. The first of `args` is the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let matches = match command().try_get_matches_from(args) {
        Ok(matches) => matches,
        Err(error) => {
            return if error.print().is_err() || error.use_stderr() { UNUSABLE } else { FINE };
        }
    };
    let (name, options) = matches.subcommand().expect("a subcommand is required");
    let wants_json = name == "shapes" && options.get_flag("json");
    let (report, status) = execute(name, options).unwrap_or_else(|error| {
        complain(&error);
        let status = if error.kind() == ErrorKind::Contradiction { CONTRADICTED } else { UNUSABLE };
        (if wants_json { json::failure(&error) } else { String::new() }, status)
    });
    let mut stdout = io::stdout().lock();
    match stdout.write_all(report.as_bytes()).and_then(|()| stdout.flush()) {
        // A reader such as `head` may stop early.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(&format_args!("cannot print the report: {error}"));
            UNUSABLE
        }
        _ => status,
    }
}

fn complain(problem: &dyn std::fmt::Display) {
    // If even this cannot be written, the exit status still tells.
    _ = writeln!(io::stderr(), "error: {problem}");
}

fn status<'d>(mut diagnostics: impl Iterator<Item = &'d Diagnostic>) -> u8 {
    if diagnostics.any(|it| it.severity == Severity::Error) { CONTRADICTED } else { FINE }
}

/// Does what was asked, and gives the text to print and the exit status.
fn execute(name: &str, options: &ArgMatches) -> Result<(String, u8), Error> {
    let set = options.get_many::<(String, i64)>("set").into_iter().flatten();
    let sizes: Vec<_> = set.map(|(name, size)| (name.as_str(), *size)).collect();
    let path = options.get_one::<PathBuf>("model").expect("the model is required");
    let output = options.get_one::<PathBuf>("output");
    let model = if output.is_some() { Model::open_to_save(path) } else { Model::open(path) }?;
    if name == "simplify" {
        let simplified = model.simplify(&sizes)?;
        output.map(|path| simplified.save(path)).transpose()?;
        return Ok((text::simplified(&simplified), status(simplified.diagnostics())));
    }
    let inference = model.infer(&sizes)?;
    let report = if let Some(name) = options.get_one::<String>("around") {
        inference.to_dot_around(name, *options.get_one("steps").expect("it has a default"))?
    } else if options.get_flag("dot") {
        inference.to_dot()?
    } else if options.get_flag("json") {
        json::report(&inference, options.get_flag("all"))
    } else {
        text::report(&inference, options.get_flag("all"))
    };
    output.map(|path| inference.save(path)).transpose()?;
    Ok((report, status(inference.diagnostics().iter())))
}
