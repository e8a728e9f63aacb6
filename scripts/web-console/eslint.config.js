// ESLint reads only files below its working folder, so `npm run check` runs it from the repository's root.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["buffaly-http/**"], languageOptions: { globals: globals.browser } },
  // Tests hand functions to the browser.
  { files: ["scripts/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
