// `make test-node-git`. Apart from the other tests, because it compiles the addon from nothing.

import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { assertWorks, project } from "./installed.mjs";
import { ROOT } from "./support.mjs";

test("the package installs from its git URL", async (t) => {
  // As for a user, nothing is taken from this checkout's build.
  for (const name of ["MAKELEVEL", "CARGO_TARGET_DIR"]) delete process.env[name];
  await assertWorks(await project(t, `git+${pathToFileURL(ROOT)}`));
});
