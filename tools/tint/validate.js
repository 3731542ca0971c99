// Reads one JSON string of WGSL a line, and answers each with one JSON list of Tint's errors.
import { createInterface } from "node:readline";
import { create } from "webgpu";

// Dawn's null back end needs no GPU. The instance must stay referenced for as long as the device is used.
globalThis.gpu = create(["backend=null"]);
const adapter = await globalThis.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: [...adapter.features] });

// Dawn would print this warning among the answers.
const QUIET = "diagnostic(off, chromium.unreachable_code); ";

for await (const line of createInterface({ input: process.stdin })) {
  device.pushErrorScope("validation");
  const { messages } = await device.createShaderModule({ code: QUIET + JSON.parse(line) }).getCompilationInfo();
  const failure = await device.popErrorScope();
  const errors = messages.filter((m) => m.type === "error").map((m) => `line ${m.lineNum}: ${m.message}`);
  console.log(JSON.stringify(errors.length || !failure ? errors : [failure.message]));
}
process.exit(0);
