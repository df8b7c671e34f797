// Usage: node build.js page|tests FOLDER
// Bundles the page into FOLDER/page.html, or the browser's checks into FOLDER/*.cjs.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const [what, folder] = process.argv.slice(2);

/** @param {string} path */
const read = (path) => readFileSync(path, "utf8");

/** @param {string} entry */
async function bundle(entry) {
  const { outputFiles, metafile } = await build({
    entryPoints: [entry],
    bundle: true,
    minify: true,
    target: "es2022",
    legalComments: "none",
    metafile: true,
    write: false,
  });
  return { text: outputFiles[0].text, inputs: Object.keys(metafile.inputs) };
}

/**
 * The licences and notices of the packages that went into a bundle.
 * @param {string[]} inputs
 */
function notices(inputs) {
  const files = new Map([
    ["echarts", ["NOTICE", "LICENSE", "licenses/LICENSE-d3"]],
    ["zrender", ["LICENSE"]],
    ["tslib", ["LICENSE.txt"]],
  ]);
  const folders = inputs.flatMap((input) => /^.*node_modules\/[^/]+/.exec(input) ?? []);
  return [...new Set(folders)].sort().map((path) => {
    const name = path.slice(path.lastIndexOf("/") + 1);
    const texts = files.get(name)?.map((file) => read(join(path, file)));
    if (!texts) throw new Error(`build.js does not know the licence of ${name}`);
    return `==== ${name} ====\n\n${texts.join("\n")}`;
  });
}

if (what === "page") {
  const [script, style] = await Promise.all([bundle("src/main.ts"), bundle("src/style.css")]);
  if (/<!--|@DATA@/.test(script.text)) throw new Error("the script would break the page");
  const parts = new Map([
    ["@STYLE@", style.text],
    ["@SCRIPT@", script.text],
    ["@DIGEST@", createHash("sha256").update(script.text).digest("base64")],
    ["@NOTICES@", notices(script.inputs).join("\n").replace(/&/g, "&amp;").replace(/</g, "&lt;")],
  ]);
  const page = read("src/page.html").replace(/@[A-Z]+@/g, (mark) => parts.get(mark) ?? mark);
  writeFileSync(join(folder, "page.html"), page);
} else {
  await build({
    entryPoints: ["test/check.ts", "test/time_to_use.ts"],
    bundle: true,
    platform: "node",
    external: ["playwright-core"],
    outdir: folder,
    outExtension: { ".js": ".cjs" },
  });
}
