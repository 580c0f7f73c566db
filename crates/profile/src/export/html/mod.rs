//! One self-contained page. The profile goes in as JSON, and the script builds every element with text nodes alone.

use serde::Serialize;

use super::Weight;
use super::markup::Text;
use super::stacks::Frames;
use crate::model::{Function, InFlight, Profile};
use crate::names::Names;
use crate::select::Sort;
use crate::{json, text, tree};

const STYLE: &str = include_str!("report.css");
const BODY: &str = include_str!("body.html");
/// They are joined into one module, so their top-level names must differ, and each `import` must fit on one line.
const MODULES: [&str; 11] = [
    include_str!("dom.js"),
    include_str!("units.js"),
    include_str!("charts.js"),
    include_str!("growth.js"),
    include_str!("stacks.js"),
    include_str!("call.js"),
    include_str!("causes.js"),
    include_str!("function.js"),
    include_str!("table.js"),
    include_str!("flame.js"),
    include_str!("main.js"),
];
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    host: &'a str,
    started: u64,
    duration: u64,
    window: Option<u64>,
    exit_status: Option<i32>,
    sort: &'a str,
    caveats: String,
    in_flight: &'a [InFlight],
    functions: Vec<Row<'a>>,
    flame: Flame,
}

#[derive(Serialize)]
struct Row<'a> {
    label: String,
    measured: bool,
    rivalled: bool,
    #[serde(flatten)]
    function: &'a Function,
}

/// The tree in columns, which load far faster than an object for each node. A node comes after its parent.
#[derive(Default, Serialize)]
struct Flame {
    sampled: bool,
    names: Vec<String>,
    name: Vec<usize>,
    id: Vec<Option<u32>>,
    parent: Vec<usize>,
    weight: Vec<u64>,
    calls: Vec<u64>,
}

pub(super) fn render(profile: &Profile, weight: Weight, sort: Sort) -> String {
    let names = Names::new(profile);
    let rivalled = text::rivalled(profile);
    let title = profile.title();
    let row = |function| Row {
        label: names.of(function),
        measured: function.is_measured(),
        rivalled: rivalled.contains(&function.id),
        function,
    };
    let data = json::to_string(&Data {
        title: &title,
        host: &profile.host,
        started: profile.started,
        duration: profile.duration,
        window: profile.window,
        exit_status: profile.exit_status,
        sort: sort.name(),
        caveats: text::caveats(profile),
        in_flight: &profile.in_flight,
        functions: profile.functions.iter().map(row).collect(),
        flame: flame(profile, weight),
    });
    // Only a `<` can end a script element or change how it is parsed, and in JSON one is always inside a string.
    let data = data.replace('<', "\\u003c");
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{} · slowcall</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>\n{STYLE}</style>\n</head>\n\
         <body>\n{BODY}<script type=\"application/json\" id=\"data\">\n{data}</script>\n\
         <script type=\"module\">\n{script}</script>\n</body>\n</html>\n",
        Text(&title)
    )
}

fn flame(profile: &Profile, weight: Weight) -> Flame {
    let mut frames = Frames::new(profile);
    let mut flame = Flame { sampled: weight == Weight::Samples, ..Flame::default() };
    for node in tree::build(profile) {
        flame.name.push(frames.index(node.name, node.id));
        flame.id.push(node.id);
        flame.parent.push(node.parent);
        flame.weight.push(weight.under(&node));
        flame.calls.push(node.calls);
    }
    Flame { names: frames.all.into_iter().map(|frame| frame.name).collect(), ..flame }
}
