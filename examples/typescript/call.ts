// Calls the demo's tools: with progress, with a question, and one that crashes.

import { connect, MayHaveRunError } from "toolpool";

const pool = connect();
const run = pool.run();

const slow = await run.call(
  "demo",
  "slow",
  { seconds: 1 },
  { onProgress: console.log, onLog: console.log },
);
console.log(slow.text);

const onQuestion = () => ({ action: "accept", content: { name: "Ada" } });
console.log((await run.call("demo", "ask", {}, { onQuestion })).text);

try {
  await run.call("demo", "crash");
} catch (error) {
  if (!(error instanceof MayHaveRunError)) throw error;
  console.log(error.reason, error.message);
}
await pool.close();
