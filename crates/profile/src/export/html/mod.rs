//! One self-contained page. The profile goes in as JSON, and the script builds every element with text nodes alone.

mod data;

use super::Weight;
use super::markup::Text;
use crate::json;
use crate::model::Profile;
use crate::select::Sort;

const BODY: &str = include_str!("body.html");
const STYLE: &str =
    concat!(include_str!("style/base.css"), include_str!("style/parts.css"), include_str!("style/charts.css"));
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

macro_rules! modules {
    ($($name:literal,)*) => { [$(include_str!(concat!("script/", $name, ".js")),)*] };
}

/// They are joined into one, so their top-level names must differ, and each comes after those that it imports.
const MODULES: &[&str] = &modules![
    "base/dom",
    "base/units",
    "base/address",
    "base/navigation",
    "base/keys",
    "base/profile",
    "base/frames",
    "charts/axis",
    "charts/markers",
    "charts/histogram",
    "charts/growth",
    "charts/moments",
    "charts/flame",
    "charts/call-tree",
    "charts/stack-tree",
    "charts/lanes",
    "parts/table",
    "parts/stacks",
    "parts/timeline",
    "parts/source",
    "parts/calls",
    "parts/causes",
    "parts/usual",
    "parts/groups",
    "parts/functions",
    "parts/heading",
    "parts/one-call",
    "views/overview",
    "views/function",
    "views/cause",
    "views/call",
    "views/in-flight",
    "main",
];

pub(super) fn render(profile: &Profile, weight: Weight, sort: Sort) -> String {
    let data = json::to_string(&data::Page::new(profile, weight, sort));
    // Only a `<` can end a script element or change how it is parsed, and in JSON one is always inside a string.
    let data = data.replace('<', "\\u003c");
    let script: String = MODULES.iter().map(|module| without_imports(module)).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{} · slowcall</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>\n{STYLE}</style>\n</head>\n\
         <body>\n{BODY}<script type=\"application/json\" id=\"data\">\n{data}</script>\n\
         <script type=\"module\">\n{script}</script>\n</body>\n</html>\n",
        Text(&profile.title())
    )
}

/// A module's imports come before all of its code.
fn without_imports(module: &str) -> &str {
    let Some(last) = module.rfind("\nimport ") else { return module };
    module[last..].split_once(";\n").map_or(module, |(_, code)| code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_of_one_line_or_several_are_dropped() {
        let module = "// Words.\nimport { a } from \"./a.js\";\nimport {\n  b,\n} from \"./b.js\";\nconst c = a + b;\n";
        assert_eq!(without_imports(module), "const c = a + b;\n");
    }
}
