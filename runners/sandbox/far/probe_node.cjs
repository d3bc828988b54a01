// Is loaded into every Node of a test run, and notes what V8's coverage leaves out. lines_node.py reads it.
const { readFileSync, writeFileSync } = require("fs");
const vm = require("vm");

// A process that is killed writes no coverage, and c8 has it written elsewhere. `node --test` only starts others.
if (require("worker_threads").isMainThread && !process.execArgv.includes("--test")) {
  try {
    writeFileSync(`${__dirname}/${process.pid}.started`, process.env.NODE_V8_COVERAGE || "");
  } catch {} // Node's permission model forbids it
}

// Jest compiles transformed code by itself, so Node keeps no source map for it.
if (/jest/.test(process.argv[1])) {
  const changed = new Set(JSON.parse(readFileSync(`${__dirname}/changed`, "utf8")));
  const keep = (code, options) => {
    if (options && changed.has(options.filename)) {
      const name = require("crypto").createHash("sha256").update(options.filename + code).digest("hex");
      writeFileSync(`${__dirname}/${name}.compiled`, JSON.stringify([options.filename, code]));
    }
  };
  vm.Script = new Proxy(vm.Script, {
    construct: (target, given, heir) => (keep(given[0], given[1]), Reflect.construct(target, given, heir)),
  });
  vm.compileFunction = new Proxy(vm.compileFunction, {
    apply: (target, self, given) => (keep(given[0], given[2]), Reflect.apply(target, self, given)),
  });
}
