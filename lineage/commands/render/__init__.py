"""Results as text for a terminal, tables, trees and CSV."""
