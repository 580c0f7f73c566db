// What ../data.rs puts in the page. docs/format.md describes the fields that a saved profile has too.

export interface Page {
  title: string;
  counted: string;
  host: string;
  started: number;
  duration: number;
  window: number | null;
  exit_status: number | null;
  sort: string;
  caveats: string;
  next_step: string;
  next_command: string;
  functions: Entry[];
  in_flight: InFlight[];
  threads: { pid: number; tid: number; name: string }[];
  sources: Source[];
  tree: CallTree;
}

/** A function, a frame, a loop or a span. */
export interface Entry {
  id: number;
  /** Unique in the page. */
  label: string;
  name: string;
  module: string;
  aliases?: string[];
  kind: "hook" | "frame" | "stall" | "span";
  role?: "callee" | "wait" | "idle";
  noun: string;
  late_noun: string;
  measured?: boolean;
  rivalled?: boolean;
  background?: boolean;
  waits_in?: Frame[];
  sampler: string;
  unit: string;
  calls: number;
  unwound: number;
  untimed: number;
  total: number;
  self: number;
  busy?: number;
  polls?: number;
  min: number;
  p50: number;
  p90: number;
  p99: number;
  p999: number;
  max: number;
  histogram: [low: number, high: number, calls: number][];
  late?: { threshold: number; calls: number; total: number };
  causes?: Cause[];
  worst: Call[];
  groups?: Group[];
  ungrouped?: Group;
  /** For each call in `worst`, `groups`, `ungrouped` and `causes`, in that order. */
  lines?: Line[][];
}

export interface Cause {
  why: string;
  calls: number;
  total: number;
  max: number;
  worst?: Call;
  inside?: Inside;
  moments?: Moment[];
}

export interface Moment {
  started: number;
  cost: number;
  description?: string;
}

export interface Group {
  key: string;
  number?: number;
  calls: number;
  total: number;
  max: number;
  complete: boolean;
  worst?: Call;
}

/** What a finished call and one in flight both have. */
export interface AnyCall {
  description: string;
  arguments?: string[];
  path: string[];
  context: string[];
  pid: number;
  tid: number;
  started?: number;
  inside?: Inside;
  waited_for?: WaitedFor;
  why?: string;
}

export interface Call extends AnyCall {
  cost: number;
  started: number;
  outcome: "returned" | "unwound";
  elapsed?: number;
  self?: number;
  idle?: number;
  busy?: number;
  polls?: number;
  first_call?: boolean;
  children?: Callee[];
  timeline?: NestedCall[];
  gaps?: Gap[];
  awaits?: { path: string[]; time: number; waits: number; cancelled?: boolean }[];
  os?: Os;
  stack?: Frame[];
  cause?: string;
  origin?: string;
}

export interface InFlight extends AnyCall {
  elapsed: number;
  gap?: Gap;
  stuck?: Stack;
  lines: Line[];
}

export interface Callee {
  name: string;
  id?: number;
  calls: number;
  total: number;
  usual_calls: number;
  usual_total: number;
}

export interface NestedCall {
  name: string;
  depth: number;
  start: number;
  duration: number;
}

export interface Gap {
  from: string;
  to?: string;
  start: number;
  duration: number;
  running?: number;
  waiting?: number;
}

export interface Os {
  cpu: number;
  voluntary_switches: number;
  involuntary_switches: number;
  minor_faults: number;
  major_faults: number;
}

export interface Sampled {
  stacks: Stack[];
  slices?: { stack: number; start: number; duration: number }[];
}

export interface Inside extends Sampled {
  unseen: number;
  in_kernel?: number;
}

export interface WaitedFor extends Sampled {
  pid: number;
  tid: number;
  thread: string;
  relation: "owner" | "waker" | "rival";
  time: number;
}

export interface Stack {
  state: "running" | "blocked" | "runnable";
  syscall?: string;
  on?: string;
  lock?: string;
  page_faults?: boolean;
  time: number;
  samples: number;
  frames: Frame[];
  cut?: boolean;
}

export interface Frame {
  function: string;
  module?: string;
  file?: string;
  line?: number;
  inlined?: boolean;
  own?: boolean;
}

export type Line = [file: string, number: number];

export interface Source {
  file: string;
  first_line: number;
  lines: string[];
}

/** A column for each field. Node zero is the root, and a node comes after its parent. */
export interface CallTree {
  sampled: boolean;
  names: string[];
  name: number[];
  id: (number | null)[];
  parent: number[];
  weight: number[];
  calls: number[];
}
