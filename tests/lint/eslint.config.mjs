import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { files: ['**/*.mjs', '**/*.cjs', 'tests/**'], languageOptions: { globals: globals.node } },
  // Scripts for a page. The daemon calls their top-level functions by name.
  {
    files: ['daemon/**/*.js', 'deploy/**/*.js'],
    languageOptions: { sourceType: 'script', globals: globals.browser },
    rules: { 'no-unused-vars': ['error', { vars: 'local' }] },
  },
];
