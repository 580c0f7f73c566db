//! The report of Frida's Profiler: for each thread and root, the chain of costliest children.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::markup::Text;
use crate::model::{Profile, ThreadFunction};
use crate::names::Names;

/// libxml2 refuses a document nested over 256 deep, and the indentation of a chain grows with its square.
const LONGEST_CHAIN: usize = 250;

impl Profile {
    /// The report of Frida's Profiler, in its layout. Figures are in each function's unit.
    pub fn to_xml(&self) -> String {
        let names = Names::new(self);
        let name = |share: &ThreadFunction| names.function(share.id).map_or("", |function| function.name.as_str());
        let with_roots = self.threads.iter().filter_map(|thread| {
            let mut roots: Vec<_> = thread.functions.iter().filter(|share| share.root).collect();
            roots.sort_by_key(|root| (Reverse(root.total), name(root)));
            Some((roots.first()?.total, thread, roots))
        });
        let mut threads: Vec<_> = with_roots.collect();
        threads.sort_by_key(|&(costliest, ..)| Reverse(costliest));

        let mut xml = String::from("<profile-report>\n");
        for (_, thread, roots) in threads {
            let by_id: HashMap<_, _> = thread.functions.iter().map(|share| (share.id, share)).collect();
            xml += "  <thread>\n";
            for root in roots {
                let mut seen = HashSet::new();
                let children = std::iter::successors(Some(root), |share| by_id.get(&share.dearest_child?).copied());
                for (depth, share) in children.take(LONGEST_CHAIN).take_while(|share| seen.insert(share.id)).enumerate()
                {
                    xml += &open_node(name(share), share, &indent(depth));
                }
                xml.extend((0..seen.len()).rev().map(|depth| indent(depth) + "</node>\n"));
            }
            xml += "  </thread>\n";
        }
        xml + "</profile-report>"
    }
}

fn indent(depth: usize) -> String {
    "  ".repeat(depth + 2)
}

fn open_node(name: &str, share: &ThreadFunction, indent: &str) -> String {
    let ThreadFunction { calls, total, max, .. } = share;
    let rest = match share.worst_description.as_str() {
        "" => " />".to_owned(),
        description => format!(">{}</worst-case>", Text(description)),
    };
    format!(
        "{indent}<node name=\"{}\" total-calls=\"{calls}\" total-duration=\"{total}\">\n\
         {indent}  <worst-case duration=\"{max}\"{rest}\n",
        Text(name)
    )
}
