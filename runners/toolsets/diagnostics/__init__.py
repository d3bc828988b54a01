"""Lets the coder read a running Odoo, in a turn that a holder of `ai.diagnostics` asked for."""
