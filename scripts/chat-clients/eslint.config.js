import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  // Tests hand functions to the browser.
  { languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  {
    files: ["*.jsx"],
    languageOptions: { parserOptions: { ecmaFeatures: { jsx: true } } },
    // ESLint does not see that a tag uses its component.
    rules: { "no-unused-vars": ["error", { varsIgnorePattern: "^[A-Z]" }] },
  },
];
