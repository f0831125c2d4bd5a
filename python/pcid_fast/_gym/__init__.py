"""Our problems as Gymnasium environments. Minari data sets name `exported`, so it stays here."""
