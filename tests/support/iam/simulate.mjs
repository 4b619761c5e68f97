// Answers one policy simulation for each line of JSON on standard input.
import { createInterface } from "node:readline";
import { runSimulation } from "@cloud-copilot/iam-simulate";

for await (const line of createInterface({ input: process.stdin })) {
  const result = await runSimulation(JSON.parse(line), {});
  console.log(JSON.stringify(result.resultType === "error" ? result.errors : result.overallResult));
}
