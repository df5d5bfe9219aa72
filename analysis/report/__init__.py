"""`pyromt report`: one page of findings, tables and plots about runs or any systems' output."""
