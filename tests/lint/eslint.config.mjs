import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { files: ['**/*.mjs', '**/*.cjs', 'tests/**'], languageOptions: { globals: globals.node } },
  { files: ['daemon/**/*.mjs', 'tests/interop/status_page/*'], languageOptions: { globals: globals.browser } },
  // Scripts for a page. The daemon calls their top-level functions by name.
  {
    files: ['daemon/**/*.js', 'deploy/**/*.js'],
    languageOptions: { sourceType: 'script', globals: globals.browser },
    rules: { 'no-unused-vars': ['error', { vars: 'local' }] },
  },
];
