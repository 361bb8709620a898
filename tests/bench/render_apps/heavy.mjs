// The same page with MUI, a router and a query library. All of MUI is bundled, as it is in a shop with many
// more pages.
import * as mui from '@mui/material';
import { QueryClient, QueryClientProvider, useQuery } from '@tanstack/react-query';
import { createElement as h } from 'react';
import { createRoot } from 'react-dom/client';
import { createBrowserRouter, Link, RouterProvider, useParams } from 'react-router-dom';

globalThis.components = mui;
const { AppBar, Button, Card, CardActions, CardContent, CircularProgress, Container, CssBaseline } = mui;
const { Grid2, ThemeProvider, Toolbar, Typography, createTheme } = mui;

function Product({ item, index }) {
  return h(Grid2, { size: 3 }, h(Card, null,
    h(CardContent, null,
      h(Typography, { variant: 'h6', component: 'h2' }, h(Link, { to: `/p/${index}` }, item.name)),
      h(Typography, { color: 'text.secondary' }, item.text),
      h(Typography, { sx: { fontWeight: 700 } }, item.price)),
    h(CardActions, null, h(Button, { size: 'small' }, 'Add to basket'))));
}

function Category() {
  const { id } = useParams();
  const { data } = useQuery({ queryKey: [id], queryFn: () => fetch(`/api/c/${id}`).then((answer) => answer.json()) });
  if (!data) return h(CircularProgress);
  return h(Container, { component: 'main' }, h(Typography, { variant: 'h3', component: 'h1' }, data.name),
    h(Grid2, { container: true, spacing: 2 },
      data.items.map((item, index) => h(Product, { key: index, item, index }))));
}

const router = createBrowserRouter([{ path: '/c/:id', element: h(Category) }]);
createRoot(globalThis.document.getElementById('root')).render(
  h(QueryClientProvider, { client: new QueryClient() }, h(ThemeProvider, { theme: createTheme() },
    h(CssBaseline), h(AppBar, { position: 'static' }, h(Toolbar, null, 'Kettle & Co')), h(RouterProvider, { router }))));
