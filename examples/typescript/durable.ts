// Starts a call and prints its id. Run it again with that id to collect the result.

import { connect } from "toolpool";

const pool = connect();
const id = process.argv[2];
if (id === undefined) {
  console.log((await pool.run().start("demo", "slow", { seconds: 2 })).id);
} else {
  console.log((await pool.attach(id).wait({ onProgress: console.log })).text);
}
await pool.close();
