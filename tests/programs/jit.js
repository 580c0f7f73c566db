// One slow timer among quick ones. The argument says how it is slow.
const fs = require("fs");

function spin() { // spin
  let sum = 0;
  for (let step = 0; step < 1e8; step++) sum += Math.sqrt(step);
  return sum;
}

function parse() { // parse
  const text = JSON.stringify(Array(20000).fill({ name: "a" }));
  const end = Date.now() + 300;
  while (Date.now() < end) JSON.parse(text);
}

function block() { // block
  require("child_process").execFileSync("sleep", ["0.3"]);
}

function label(number) {
  const text = "x" + number;
  return /x\d+7$/.test(text) ? JSON.stringify({ text }) : [number].map((value) => value * 2);
}

function mix() {
  const end = Date.now() + 400;
  for (let number = 0; Date.now() < end; number++) label(number);
}

const slow = { spin, parse, block, mix }[process.argv[2]];
let ticks = 0;
const timer = setInterval(function tick() {
  if (++ticks === 30) slow();
  if (ticks === 40) {
    clearInterval(timer);
    fs.rmSync(`/tmp/perf-${process.pid}.map`, { force: true });
  }
}, 2);
