// Prints the production bundle of one app: node bundle.mjs light|heavy|vue
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL(`${process.argv[2]}.mjs`, import.meta.url))],
  bundle: true,
  minify: true,
  write: false,
  logLevel: 'error',
  define: { 'process.env.NODE_ENV': '"production"' },
});
process.stdout.write(outputFiles[0].contents);
